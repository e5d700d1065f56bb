/* connect.h - one attempt at a connection, direct or through a SOCKS port. Only for src/net. */
#pragma once

#include "base/time.h"
#include "net/tor/socks.h"

struct event_base;
struct omq_connect;

/* Takes a connected non-blocking socket, or -1 and the reason. `error` is an errno value if a
 * system call failed, and otherwise 0. The attempt is freed already. */
typedef void omq_connected_fn(void *ctx, int fd, int error, const struct omq_diag *why);

/* Unless `socks` is NULL, `to` is tor's SOCKS port, and the attempt succeeds once tor has granted
 * that request. Copies the request and its password, but borrows its user name. */
struct omq_connect *omq_connect(struct event_base *base, const struct omq_endpoint *to,
                                const struct omq_socks_client *socks, omq_time timeout,
                                omq_connected_fn *done, void *ctx);
void omq_connect_cancel(struct omq_connect *a); /* accepts NULL */
