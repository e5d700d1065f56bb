/* peer.h - which user of this machine is at the other end of a connection. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Opens the socket through which the kernel is asked about TCP peers (sock_diag(7)), or gives -1.
 * Call it before the sandbox, which allows no new socket of that kind. */
int omq_peer_open_netlink(void);
/* False if the peer is not on loopback, has closed its TCP socket, or cannot be looked up. */
bool omq_peer_user(int netlink, int connection, uid_t *user);
