#include "net/http/forwarder.h"

#include <errno.h>
#include <event2/event.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#include <utlist.h>

#include "base/mem.h"

struct omq_forwarder {
    struct omq_forwarder *prev, *next, **list;
    int client, server;
    struct event *client_ready, *server_ready;
    bool receiving, sending; /* from the client, and to it */
};

static void destroy(struct omq_forwarder *f) {
    DL_DELETE(*f->list, f);
    event_free(f->client_ready);
    event_free(f->server_ready);
    close(f->client);
    close(f->server);
    free(f);
}

/* False once that way has ended. What `to` has no room for stays unread. */
static bool copy(int from, int to) {
    char bytes[16 * OMQ_KIB];
    ssize_t len;
    while ((len = recv(from, bytes, sizeof bytes, MSG_PEEK)) > 0 &&
           (len = send(to, bytes, (size_t)len, MSG_NOSIGNAL)) > 0)
        recv(from, bytes, (size_t)len, 0);
    if (len < 0 && errno == EAGAIN)
        return true;
    shutdown(from, SHUT_RD);
    shutdown(to, SHUT_WR);
    return false;
}

static void on_ready(evutil_socket_t fd, short what, void *ctx) {
    static const struct timeval time_to_read_the_rest = {.tv_sec = 30};
    struct omq_forwarder *f = ctx;
    struct pollfd server = {.fd = f->server};
    (void)fd;
    f->receiving = f->receiving && copy(f->client, f->server);
    f->sending = f->sending && copy(f->server, f->client);
    bool server_closed = poll(&server, 1, 0) == 1;
    if ((what & EV_TIMEOUT) || (!f->sending && (server_closed || !f->receiving)))
        destroy(f);
    else if (server_closed)
        event_add(f->server_ready, &time_to_read_the_rest);
}

int omq_forwarder_start(struct omq_forwarder **list, struct event_base *base, int client) {
    const short edges = EV_READ | EV_WRITE | EV_ET | EV_PERSIST;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) != 0) {
        close(client);
        return -1;
    }
    struct omq_forwarder *f = omq_alloc(1, sizeof *f);
    *f = (struct omq_forwarder){
        .list = list, .client = client, .server = pair[0], .receiving = true, .sending = true};
    f->client_ready = event_new(base, f->client, edges, on_ready, f);
    f->server_ready = event_new(base, f->server, edges, on_ready, f);
    OMQ_ASSERT(f->client_ready && f->server_ready);
    event_add(f->client_ready, NULL);
    event_add(f->server_ready, NULL);
    DL_APPEND(*list, f);
    return pair[1];
}

void omq_forwarder_free_all(struct omq_forwarder **list) {
    struct omq_forwarder *f, *next;
    DL_FOREACH_SAFE(*list, f, next) {
        destroy(f);
    }
}
