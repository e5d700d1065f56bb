#include "proxy/gateway/login.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "base/clock.h"
#include "crypto/random.h"
#include "mqtt/packet.h"
#include "net/timer.h"
#include "proxy/http/guard.h"
#include "proxy/http/websocket.h"
#include "proxy/socks/handshake.h"

enum verdict { UNDECIDED, VERIFIED, REFUSED };

struct login {
    struct omq_logins *logins;
    char *host;
    struct bufferevent *connection; /* NULL while `http` has it */
    enum omq_protocol protocol;
    struct omq_timer *timeout;
    struct omq_http_parser *parser;
    size_t parsed, max_body;
    struct omq_http_server *http; /* its own, so that a WebSocket finds its host again */
    struct login *prev, *next;
};

struct omq_logins {
    struct omq_logins_options options;
    struct omq_mqtt_server *mqtt; /* has no passwords, so it refuses all */
    struct omq_websocket *websockets;
    struct login *pending; /* oldest first */
    size_t count;
};

static void drop(void *ctx) {
    struct login *l = ctx;
    DL_DELETE(l->logins->pending, l);
    l->logins->count--;
    if (l->connection)
        bufferevent_free(l->connection);
    omq_http_server_free(l->http);
    omq_http_parser_free(l->parser);
    omq_timer_free(l->timeout);
    free(l->host);
    free(l);
}

static struct bufferevent *release(struct login *l) {
    struct bufferevent *connection = l->connection;
    bufferevent_setcb(connection, NULL, NULL, NULL, NULL);
    l->connection = NULL;
    return connection;
}

static enum verdict judge_mqtt(const struct login *l, struct evbuffer *input) {
    size_t have = evbuffer_get_length(input), head = OMQ_MIN(have, OMQ_MQTT_MAX_HEADER), len;
    struct omq_bytes start = {evbuffer_pullup(input, (ev_ssize_t)head), head};
    enum omq_err err = omq_mqtt_measure(start, &len);
    if (err == OMQ_ERR_NOT_FOUND)
        return UNDECIDED;
    if (err || !omq_socks_is_mqtt(start.data[0]) || len > OMQ_LOGIN_MAX_CONNECT)
        return REFUSED;
    if (have < len)
        return UNDECIDED;
    struct omq_mqtt_packet p;
    struct omq_bytes packet = {evbuffer_pullup(input, (ev_ssize_t)len), len};
    bool right = omq_mqtt_parse(&p, packet, OMQ_MQTT_311) == OMQ_MQTT_SUCCESS &&
                 omq_passwords_check(l->logins->options.passwords, p.connect.user,
                                     p.connect.password, omq_clock_utc());
    return right ? VERIFIED : REFUSED;
}

/* The origin comes first, as in the server, so that a web page cannot use up the guesses. */
static enum verdict judge_http(struct login *l, struct evbuffer *input) {
    const struct omq_logins_options *options = &l->logins->options;
    struct omq_http_error error;
    size_t have = evbuffer_get_length(input);
    struct omq_bytes fresh = {evbuffer_pullup(input, -1) + l->parsed, have - l->parsed};
    if (!l->parser)
        l->parser = omq_http_parser_new(SIZE_MAX); /* it is fed no body */
    l->parsed = have;
    enum omq_http_progress progress = omq_http_parser_feed(l->parser, &fresh, &error);
    if (progress == OMQ_HTTP_MORE)
        return UNDECIDED;
    if (progress != OMQ_HTTP_HEAD)
        return REFUSED;
    const struct omq_http_request *request = omq_http_parser_request(l->parser);
    /* A body of any size must get 401, which makes a client give its password. The server goes on
     * to read the body only of a handshake or a preflight, which need none. */
    l->max_body = request->websocket || strcmp(request->method, "OPTIONS") == 0 ? 0 : SIZE_MAX;
    bool right = omq_http_check_origin(&options->config->http, request, &error) &&
                 omq_http_check_password(options->passwords, request, omq_clock_utc(), &error);
    return right ? VERIFIED : REFUSED;
}

static void watch(struct login *l, struct bufferevent *connection, enum omq_protocol protocol);

/* The password may come in the CONNECT that a WebSocket carries. */
static void on_websocket(void *ctx, struct omq_http_call *call,
                         const struct omq_http_request *request, bool trusted) {
    struct login *l = ctx;
    (void)trusted;
    struct bufferevent *stream = omq_websocket_accept(&l->logins->websockets, call, request,
                                                      l->logins->options.config->http.timeout);
    if (stream)
        watch(l, stream, OMQ_PROTOCOL_MQTT);
}

static size_t max_body(void *ctx) {
    return ((struct login *)ctx)->max_body;
}

/* With no passwords, the server lets no request through to a handler. */
static void refuse_http(struct login *l) {
    l->http = omq_http_server_new(&(struct omq_http_server_options){
        .config = &l->logins->options.config->http,
        .ctx = l,
        .websocket = on_websocket,
        .max_body = max_body,
    });
    omq_http_server_adopt(l->http, release(l), OMQ_HTTP_PROXIED);
}

static void on_read(struct bufferevent *connection, void *ctx) {
    struct login *l = ctx;
    const struct omq_logins_options *options = &l->logins->options;
    struct evbuffer *input = bufferevent_get_input(connection);
    bool mqtt = l->protocol == OMQ_PROTOCOL_MQTT;
    enum verdict verdict = mqtt ? judge_mqtt(l, input) : judge_http(l, input);
    if (verdict == VERIFIED) {
        options->verified(options->ctx, &(struct omq_arrival){release(l), l->host, l->protocol});
        drop(l);
    } else if (verdict == REFUSED && mqtt) {
        omq_mqtt_server_adopt(l->logins->mqtt, release(l), false);
        drop(l);
    } else if (verdict == REFUSED) {
        refuse_http(l);
    }
}

static void on_event(struct bufferevent *connection, short events, void *ctx) {
    (void)connection, (void)events;
    drop(ctx);
}

static void watch(struct login *l, struct bufferevent *connection, enum omq_protocol protocol) {
    l->connection = connection;
    l->protocol = protocol;
    bufferevent_setcb(connection, on_read, NULL, on_event, l);
    bufferevent_enable(connection, EV_READ);
}

void omq_logins_adopt(struct omq_logins *logins, const struct omq_arrival *arrival) {
    if (logins->count == OMQ_LOGIN_MAX_PENDING)
        drop(logins->pending);
    struct login *l = omq_alloc(1, sizeof *l);
    l->logins = logins;
    l->host = omq_strdup(arrival->host);
    l->timeout = omq_timer_new(logins->options.base, drop, l);
    omq_timer_after(l->timeout, OMQ_LOGIN_TIMEOUT);
    DL_APPEND(logins->pending, l);
    logins->count++;
    watch(l, arrival->connection, arrival->protocol);
    on_read(arrival->connection, l);
}

struct omq_logins *omq_logins_new(const struct omq_logins_options *options) {
    struct omq_logins *logins = omq_alloc(1, sizeof *logins);
    logins->options = *options;
    logins->mqtt = omq_mqtt_server_new(&(struct omq_mqtt_options){
        .base = options->base, .config = &options->config->mqtt, .rng = omq_rng_system()});
    return logins;
}

void omq_logins_free(struct omq_logins *logins) {
    if (!logins)
        return;
    struct login *l, *next;
    DL_FOREACH_SAFE(logins->pending, l, next) {
        drop(l);
    }
    omq_websocket_close_all(&logins->websockets);
    omq_mqtt_server_free(logins->mqtt);
    free(logins);
}
