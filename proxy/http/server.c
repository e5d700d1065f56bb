/* The half of server.h that keeps connections and reads requests. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <utlist.h>

#include "base/clock.h"
#include "net/timer.h"
#include "proxy/http/call.h"
#include "proxy/http/guard.h"

/* Past this much unread input, a client that pipelines requests has to wait. */
#define MAX_WAITING (64 * OMQ_KIB)
/* Connections past the limit that are kept for long enough to be told so. */
#define MAX_REFUSING 64
/* While all requests together hold this much, only small bodies may be unfinished. */
#define MAX_BODIES_HELD (256 * OMQ_MIB)
#define SMALL_BODY (64 * OMQ_KIB)

struct omq_http_server {
    struct omq_http_server_options options;
    struct omq_http_call *calls;
    size_t count, bodies_held;
};

static void count_body(struct omq_http_call *call, size_t len) {
    call->server->bodies_held += len - call->body_held;
    call->body_held = len;
}

static void forget_request(struct omq_http_call *call) {
    count_body(call, 0);
    omq_http_parser_free(call->parser);
    call->parser = NULL;
}

struct bufferevent *omq_http_call_detach(struct omq_http_call *call) {
    struct bufferevent *bev = call->bev;
    bufferevent_setcb(bev, NULL, NULL, NULL, NULL);
    DL_DELETE(call->server->calls, call);
    call->server->count--;
    omq_timer_free(call->resume);
    omq_timer_free(call->deadline);
    forget_request(call);
    omq_buf_free(&call->headers);
    free(call);
    return bev;
}

static void drop(void *ctx) {
    struct omq_http_call *call = ctx;
    struct omq_http_holder holder = call->holder;
    bufferevent_free(omq_http_call_detach(call));
    if (holder.gone)
        holder.gone(holder.ctx);
}

static void await_request(struct omq_http_call *call) {
    omq_timer_after(call->deadline, call->server->options.config->timeout);
    omq_timer_after(call->resume, 0);
}

void omq_http_call_finish(struct omq_http_call *call) {
    call->stage = call->keep_alive ? OMQ_HTTP_READING : OMQ_HTTP_CLOSING;
    forget_request(call);
    call->headers.len = 0;
    call->holder = (struct omq_http_holder){0};
    call->head_only = call->keep_alive = false;
    await_request(call);
}

static bool is_preflight(const struct omq_http_server *server,
                         const struct omq_http_request *request) {
    return strcmp(request->method, "OPTIONS") == 0 &&
           omq_http_listed_origin(server->options.config, request);
}

/* Decides from the head alone, so that a stranger's body is never stored. */
static bool admit(struct omq_http_call *call, const struct omq_http_request *request,
                  struct omq_http_error *error) {
    const struct omq_http_server_options *options = &call->server->options;
    call->head_only = strcmp(request->method, "HEAD") == 0;
    call->chunked = !request->http_1_0;
    if (!(call->peer & OMQ_HTTP_PROXIED) && !omq_http_check_host(options->config, request, error))
        return false;
    if (!omq_http_check_origin(options->config, request, error))
        return false;
    const char *origin = omq_http_listed_origin(options->config, request);
    if (origin) {
        omq_http_header(call, "Access-Control-Allow-Origin", origin);
        omq_http_header(call, "Vary", "Origin");
    }
    call->trusted = (call->peer & OMQ_HTTP_TRUSTED) ||
                    omq_http_check_password(options->passwords, request, omq_clock_utc(), error);
    if (!call->trusted && !is_preflight(call->server, request) &&
        !(request->websocket && options->websocket))
        return false;
    if (!request->http_1_0 && omq_http_lists(&request->headers, "Expect", "100-continue"))
        evbuffer_add_printf(bufferevent_get_output(call->bev), "HTTP/1.1 100 Continue\r\n\r\n");
    return true;
}

/* The call may be gone when this returns. */
static void dispatch(struct omq_http_call *call, const struct omq_http_request *request) {
    const struct omq_http_server_options *options = &call->server->options;
    call->stage = OMQ_HTTP_HANDLING;
    call->keep_alive = request->keep_alive && call->trusted;
    omq_timer_after(call->deadline, OMQ_NEVER);
    if (request->websocket && options->websocket) {
        options->websocket(options->ctx, call, request, call->trusted);
    } else if (is_preflight(call->server, request)) {
        omq_http_header(call, "Access-Control-Allow-Methods", "GET, POST, PUT");
        omq_http_header(call, "Access-Control-Allow-Headers", "*, Authorization");
        omq_http_reply(call, 200, "text/plain", omq_bytes_of(""));
    } else if (call->trusted) {
        options->handle(options->ctx, call, request);
    } else { /* a reload took away the origin that let the head in */
        drop(call);
    }
}

static bool body_may_grow(const struct omq_http_call *call, struct omq_http_error *error) {
    return call->body_held <= SMALL_BODY || call->server->bodies_held <= MAX_BODIES_HELD ||
           OMQ_HTTP_FAIL(error, 503, "send fewer at once, and see onionmq status",
                         "too many large requests are arriving or waiting for room");
}

static enum omq_http_progress parse_some(struct omq_http_call *call, struct evbuffer *input,
                                         struct omq_http_error *error) {
    const struct omq_http_server_options *options = &call->server->options;
    if (!call->parser)
        call->parser = omq_http_parser_new(options->max_body ? options->max_body(options->ctx) : 0);
    size_t len = OMQ_MAX(evbuffer_get_contiguous_space(input), 1);
    struct omq_bytes bytes = OMQ_BYTES(evbuffer_pullup(input, (ev_ssize_t)len), len);
    enum omq_http_progress progress = omq_http_parser_feed(call->parser, &bytes, error);
    evbuffer_drain(input, len - bytes.len);
    const struct omq_http_request *request = omq_http_parser_request(call->parser);
    count_body(call, request->body.len);
    if ((progress == OMQ_HTTP_HEAD && !admit(call, request, error)) ||
        (progress == OMQ_HTTP_MORE && !body_may_grow(call, error)))
        return OMQ_HTTP_REFUSED;
    return progress;
}

/* Closing with input unread would reset the connection and might lose the answer, so the client
 * gets to close first. */
static void wind_down(struct omq_http_call *call) {
    if (omq_http_stream_backlog(call) > 0)
        return;
    if (call->eof)
        drop(call);
    else
        shutdown(bufferevent_getfd(call->bev), SHUT_WR);
}

static void read_request(struct omq_http_call *call, struct evbuffer *input) {
    while (evbuffer_get_length(input) > 0) {
        struct omq_http_error error = {0};
        enum omq_http_progress progress = parse_some(call, input, &error);
        if (progress == OMQ_HTTP_REFUSED)
            omq_http_refuse(call, &error);
        else if (progress == OMQ_HTTP_DONE)
            dispatch(call, omq_http_parser_request(call->parser));
        else
            continue;
        return;
    }
    if (call->eof)
        wind_down(call);
}

static void advance(void *ctx) {
    struct omq_http_call *call = ctx;
    struct evbuffer *input = bufferevent_get_input(call->bev);
    if (call->stage == OMQ_HTTP_STREAMING || call->stage == OMQ_HTTP_CLOSING)
        evbuffer_drain(input, evbuffer_get_length(input));
    bool reading = call->stage == OMQ_HTTP_READING && omq_http_stream_has_room(call);
    if (!reading && evbuffer_get_length(input) >= MAX_WAITING)
        bufferevent_disable(call->bev, EV_READ);
    else if (!call->eof && !(bufferevent_get_enabled(call->bev) & EV_READ))
        bufferevent_enable(call->bev, EV_READ);

    if (reading)
        read_request(call, input);
    else if (call->stage == OMQ_HTTP_CLOSING)
        wind_down(call);
}

static void on_input(struct bufferevent *bev, void *ctx) {
    (void)bev;
    advance(ctx);
}

static void on_sent(struct bufferevent *bev, void *ctx) {
    (void)bev;
    struct omq_http_call *call = ctx;
    if (call->holder.drained)
        call->holder.drained(call->holder.ctx);
    else
        advance(call);
}

/* A client may close its side and still wait for answers; only a stream takes that as goodbye. */
static void on_event(struct bufferevent *bev, short what, void *ctx) {
    (void)bev;
    struct omq_http_call *call = ctx;
    call->eof = true;
    if (what == (BEV_EVENT_EOF | BEV_EVENT_READING) && call->stage != OMQ_HTTP_STREAMING)
        advance(call);
    else
        drop(call);
}

void omq_http_server_adopt(struct omq_http_server *server, struct bufferevent *bev, unsigned peer) {
    uint64_t limit = server->options.config->max_connections;
    if (server->count >= limit + MAX_REFUSING) {
        bufferevent_free(bev);
        return;
    }
    struct omq_http_call *call = omq_alloc(1, sizeof *call);
    *call = (struct omq_http_call){.server = server, .bev = bev, .peer = peer};
    call->resume = omq_timer_new(bufferevent_get_base(bev), advance, call);
    call->deadline = omq_timer_new(bufferevent_get_base(bev), drop, call);
    DL_APPEND(server->calls, call);
    bufferevent_setcb(bev, on_input, on_sent, on_event, call);
    bufferevent_setwatermark(bev, EV_READ | EV_WRITE, 0, 0);
    bufferevent_set_timeouts(bev, NULL, NULL);
    bufferevent_enable(bev, EV_READ | EV_WRITE);
    await_request(call);
    if (++server->count > limit)
        omq_http_refuse(call, &(struct omq_http_error){
                                  503, {"too many connections", "raise http.max_connections"}});
}

size_t omq_http_server_connections(const struct omq_http_server *server) {
    return server->count;
}

struct omq_http_server *omq_http_server_new(const struct omq_http_server_options *options) {
    struct omq_http_server *server = omq_alloc(1, sizeof *server);
    server->options = *options;
    return server;
}

void omq_http_server_drop(struct omq_http_server *server, const void *needed) {
    for (struct omq_http_call *call = server->calls, *next; call; call = next) {
        next = call->next;
        if (call->holder.needs == needed)
            drop(call);
    }
}

void omq_http_server_free(struct omq_http_server *server) {
    if (!server)
        return;
    for (struct omq_http_call *call = server->calls, *next; call; call = next) {
        next = call->next;
        drop(call);
    }
    free(server);
}
