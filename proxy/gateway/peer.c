#include "proxy/gateway/peer.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "net/endpoint.h"

int omq_peer_open_netlink(void) {
    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
    /* Once connected, it takes messages from the kernel alone. */
    if (fd < 0 || connect(fd, (const struct sockaddr *)&kernel, sizeof kernel) == 0)
        return fd;
    close(fd);
    return -1;
}

static bool get_peer(int connection, struct omq_endpoint *out) {
    *out = (struct omq_endpoint){.len = sizeof out->address};
    return getpeername(connection, (struct sockaddr *)&out->address, &out->len) == 0;
}

static void split(const struct omq_endpoint *endpoint, void *host, __be16 *port) {
    const struct sockaddr_in *v4 = (const void *)&endpoint->address;
    const struct sockaddr_in6 *v6 = (const void *)&endpoint->address;
    if (endpoint->address.ss_family == AF_INET) {
        memcpy(host, &v4->sin_addr, sizeof v4->sin_addr);
        *port = v4->sin_port;
    } else {
        memcpy(host, &v6->sin6_addr, sizeof v6->sin6_addr);
        *port = v6->sin6_port;
    }
}

/* The kernel has answered by the time that send returns, with the socket or with an error. */
static bool find_socket(int netlink, const struct omq_endpoint *from, const struct omq_endpoint *to,
                        struct inet_diag_msg *out) {
    static uint32_t sequence;
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } request = {
        {sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, ++sequence},
        {.sdiag_family = (uint8_t)from->address.ss_family,
         .sdiag_protocol = IPPROTO_TCP,
         .id.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}},
    };
    struct {
        struct nlmsghdr header;
        struct inet_diag_msg body;
    } answer;
    split(from, request.body.id.idiag_src, &request.body.id.idiag_sport);
    split(to, request.body.id.idiag_dst, &request.body.id.idiag_dport);
    if (send(netlink, &request, sizeof request, 0) != sizeof request)
        return false;
    ssize_t len;
    do
        len = recv(netlink, &answer, sizeof answer, 0);
    while (len >= (ssize_t)sizeof answer.header && answer.header.nlmsg_seq != sequence);
    if (len != sizeof answer || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return false;
    *out = answer.body;
    return true;
}

/* With no such connection, the kernel describes whoever listens on that port. And it reports a
 * closed socket, which has no inode, as root's. */
static bool is_open_connection(const struct inet_diag_msg *found) {
    return found->idiag_inode != 0 &&
           (found->idiag_state == TCP_ESTABLISHED || found->idiag_state == TCP_FIN_WAIT1 ||
            found->idiag_state == TCP_FIN_WAIT2);
}

bool omq_peer_user(int netlink, int connection, uid_t *user) {
    struct omq_endpoint own = omq_endpoint_of_socket(connection), peer;
    if (own.address.ss_family == AF_UNIX) {
        struct ucred credentials;
        socklen_t len = sizeof credentials;
        if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &credentials, &len) != 0)
            return false;
        *user = credentials.uid;
        return true;
    }
    struct inet_diag_msg found;
    /* After a reset the port may be another user's, so the connection must outlast the look-up. */
    if (!get_peer(connection, &peer) || !omq_endpoint_is_loopback(&peer) ||
        !find_socket(netlink, &peer, &own, &found) || !is_open_connection(&found) ||
        !get_peer(connection, &peer))
        return false;
    *user = found.idiag_uid;
    return true;
}
