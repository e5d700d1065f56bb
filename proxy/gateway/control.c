#include "proxy/gateway/control.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "net/listener.h"
#include "proxy/gateway/event.h"
#include "proxy/gateway/status.h"

#define MAX_REQUEST 256

struct caller {
    struct omq_control *control;
    struct bufferevent *connection; /* NULL once handed on */
    struct caller *prev, *next;
};

struct omq_control {
    struct event_base *base;
    struct omq_control_handlers handlers;
    struct omq_listener *listener;
    struct caller *callers;
};

static void hang_up(struct caller *caller) {
    DL_DELETE(caller->control->callers, caller);
    if (caller->connection)
        bufferevent_free(caller->connection);
    free(caller);
}

static void on_sent(struct bufferevent *connection, void *ctx) {
    (void)connection;
    hang_up(ctx);
}

static void on_event(struct bufferevent *connection, short events, void *ctx) {
    (void)connection;
    (void)events;
    hang_up(ctx);
}

/* Takes the answer. */
static void send_answer(struct bufferevent *connection, json_t *answer) {
    struct omq_buf line = {0};
    omq_json_put_line(&line, answer);
    bufferevent_write(connection, line.data, line.len);
    omq_buf_free(&line);
    json_decref(answer);
}

static void serve(struct caller *caller, const char *request) {
    static const char mqtt[] = "mqtt ";
    const struct omq_control_handlers *h = &caller->control->handlers;
    struct bufferevent *connection = caller->connection;
    struct omq_diag diag = {"the running gateway does not know this request",
                            "restart it, so that it is as new as this command"};
    json_t *answer = NULL;
    if (strcmp(request, "status") == 0) {
        answer = h->status(h->ctx);
    } else if (strcmp(request, "reload") == 0 && h->reload(h->ctx, &diag) == OMQ_OK) {
        answer = json_object();
    } else if (strncmp(request, mqtt, strlen(mqtt)) == 0 &&
               h->mqtt(h->ctx, request + strlen(mqtt), connection, &diag) == OMQ_OK) {
        send_answer(connection, json_object());
        caller->connection = NULL;
        hang_up(caller);
        return;
    }
    send_answer(connection,
                answer ? answer : json_pack("{so}", "error", omq_status_problem(&diag)));
    bufferevent_disable(connection, EV_READ);
    bufferevent_setcb(connection, NULL, on_sent, on_event, caller);
}

static void on_read(struct bufferevent *connection, void *ctx) {
    struct evbuffer *input = bufferevent_get_input(connection);
    char *request = evbuffer_readln(input, NULL, EVBUFFER_EOL_CRLF);
    size_t more = evbuffer_get_length(input);
    if (request && more == 0)
        serve(ctx, request);
    else if (request || more > MAX_REQUEST)
        hang_up(ctx);
    free(request);
}

static void accept_caller(void *ctx, int fd) {
    struct omq_control *control = ctx;
    struct caller *caller = omq_alloc(1, sizeof *caller);
    caller->control = control;
    caller->connection = bufferevent_socket_new(control->base, fd, BEV_OPT_CLOSE_ON_FREE);
    OMQ_ASSERT(caller->connection);
    DL_APPEND(control->callers, caller);
    bufferevent_setcb(caller->connection, on_read, NULL, on_event, caller);
    bufferevent_enable(caller->connection, EV_READ);
}

enum omq_err omq_control_open(struct omq_control **out, struct event_base *base,
                              struct omq_home *home, const struct omq_control_handlers *handlers,
                              struct omq_diag *diag) {
    struct omq_endpoint endpoint;
    int fd;
    enum omq_err err = omq_home_socket(home, &endpoint, diag);
    if (!err)
        err = omq_listen(&fd, &endpoint, "--dir", diag);
    if (err)
        return err;
    struct omq_control *control = omq_alloc(1, sizeof *control);
    control->base = base;
    control->handlers = *handlers;
    control->listener = omq_listener_new(base, fd, accept_caller, control);
    *out = control;
    return OMQ_OK;
}

void omq_control_close(struct omq_control *control) {
    if (!control)
        return;
    struct caller *caller, *next;
    DL_FOREACH_SAFE(control->callers, caller, next) {
        hang_up(caller);
    }
    omq_listener_free(control->listener);
    free(control);
}
