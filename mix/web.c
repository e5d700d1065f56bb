#include "mix/web.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <event2/listener.h>
#include <stdlib.h>
#include <utlist.h>

#include "base/deque.h"
#include "base/err.h"
#include "base/mem.h"

#define MAX_HEADERS 8192
#define IDLE_SECONDS 60
/* libevent 2.1 bounds neither of these. It keeps whatever comes while an answer is leaving, and all
 * of the line that gives a chunk's size. */
#define MAX_CONNECTIONS 1024
#define MAX_UNREAD (32 * OMQ_KIB)

struct caller {
    struct omq_web *web;
    struct evhttp_connection *connection;
    struct caller *prev, *next;
};

struct omq_web {
    struct evhttp *http;
    struct omq_deque fresh; /* streams that are not yet among the callers; we hold each */
    struct event *enrol;
    struct caller *callers; /* oldest first */
    size_t count;
};

static void on_close(struct evhttp_connection *connection, void *ctx) {
    struct caller *caller = ctx;
    (void)connection;
    DL_DELETE(caller->web->callers, caller);
    caller->web->count--;
    free(caller);
}

static void add_caller(struct omq_web *web, struct evhttp_connection *connection) {
    struct caller *caller = omq_alloc(1, sizeof *caller);
    *caller = (struct caller){web, connection};
    DL_APPEND(web->callers, caller);
    evhttp_connection_set_closecb(connection, on_close, caller);
    if (++web->count > MAX_CONNECTIONS)
        evhttp_connection_free(web->callers->connection);
}

/* Until it has a whole request, libevent shows a connection only as the argument of its stream's
 * callbacks, which it sets just after new_stream. This runs before the stream is first read. */
static void enrol(evutil_socket_t fd, short what, void *ctx) {
    struct omq_web *web = ctx;
    (void)fd, (void)what;
    for (struct bufferevent *stream; (stream = omq_deque_pop(&web->fresh));) {
        void *connection = NULL;
        bufferevent_getcb(stream, NULL, NULL, NULL, &connection);
        bufferevent_decref(stream);
        if (connection)
            add_caller(web, connection);
    }
}

static void on_input(struct evbuffer *input, const struct evbuffer_cb_info *info, void *stream) {
    if (info->n_added > 0 && evbuffer_get_length(input) > MAX_UNREAD)
        bufferevent_trigger_event(stream, BEV_EVENT_READING | BEV_EVENT_TIMEOUT,
                                  BEV_TRIG_DEFER_CALLBACKS);
}

static struct bufferevent *new_stream(struct event_base *base, void *ctx) {
    struct omq_web *web = ctx;
    struct bufferevent *stream = bufferevent_socket_new(base, -1, BEV_OPT_CLOSE_ON_FREE);
    OMQ_ASSERT(stream && evbuffer_add_cb(bufferevent_get_input(stream), on_input, stream));
    bufferevent_incref(stream);
    omq_deque_push(&web->fresh, stream);
    event_active(web->enrol, 0, 0);
    return stream;
}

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

struct omq_web *omq_web_new(struct event_base *base, int fd, size_t max_body) {
    struct omq_web *web = omq_alloc(1, sizeof *web);
    struct evhttp *http = web->http = evhttp_new(base);
    struct evconnlistener *listener =
        evconnlistener_new(base, NULL, NULL, LEV_OPT_CLOSE_ON_FREE | LEV_OPT_CLOSE_ON_EXEC, 0, fd);
    web->enrol = event_new(base, -1, 0, enrol, web);
    OMQ_ASSERT(http && web->enrol && listener && evhttp_bind_listener(http, listener));
    evconnlistener_set_error_cb(listener, on_accept_error);
    evhttp_set_allowed_methods(http, EVHTTP_REQ_GET | EVHTTP_REQ_POST);
    evhttp_set_max_headers_size(http, MAX_HEADERS);
    evhttp_set_max_body_size(http, (ev_ssize_t)max_body);
    evhttp_set_timeout(http, IDLE_SECONDS);
    evhttp_set_bevcb(http, new_stream, web);
    return web;
}

void omq_web_free(struct omq_web *web) {
    enrol(-1, 0, web);
    evhttp_free(web->http);
    event_free(web->enrol);
    omq_deque_free(&web->fresh);
    free(web);
}

void omq_web_route(struct omq_web *web, const char *path,
                   void (*serve)(struct evhttp_request *request, void *ctx), void *ctx) {
    evhttp_set_cb(web->http, path, serve, ctx);
}
