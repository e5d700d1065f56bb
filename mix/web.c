#include "mix/web.h"

#include <event2/event.h>
#include <event2/listener.h>

#include "base/err.h"

#define MAX_HEADERS 8192
#define IDLE_SECONDS 60

static void resume(evutil_socket_t fd, short what, void *listener) {
    (void)fd;
    (void)what;
    evconnlistener_enable(listener);
}

/* Out of descriptors, accepting would fail again at once, and the loop would spin. */
static void on_accept_error(struct evconnlistener *listener, void *ctx) {
    static const struct timeval rest = {.tv_usec = 200000};
    (void)ctx;
    evconnlistener_disable(listener);
    event_base_once(evconnlistener_get_base(listener), -1, EV_TIMEOUT, resume, listener, &rest);
}

struct evhttp *omq_web_new(struct event_base *base, int fd, size_t max_body) {
    struct evhttp *http = evhttp_new(base);
    struct evconnlistener *listener =
        evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    OMQ_ASSERT(http && listener && evhttp_bind_listener(http, listener));
    evconnlistener_set_error_cb(listener, on_accept_error);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(http, MAX_HEADERS);
    evhttp_set_max_body_size(http, (ev_ssize_t)max_body);
    evhttp_set_timeout(http, IDLE_SECONDS);
    return http;
}
