#include "proxy/gateway/login.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <utlist.h>

#include "base/clock.h"
#include "crypto/random.h"
#include "mqtt/packet.h"
#include "net/timer.h"
#include "proxy/http/api.h"
#include "proxy/http/guard.h"
#include "proxy/http/websocket.h"
#include "proxy/socks/handshake.h"

enum verdict { UNDECIDED, VERIFIED, REFUSED };

/* An MQTT client, whose CONNECT is read but not consumed. */
struct login {
    struct omq_logins *logins;
    char *host;
    struct bufferevent *connection;
    struct omq_timer *timeout;
    struct login *prev, *next;
};

struct omq_logins {
    struct omq_space_table *spaces;
    const struct omq_gateway_context *context;
    struct omq_mqtt_server *mqtt; /* has no passwords, so it refuses all */
    struct omq_http_server *http;
    struct omq_websocket *websockets;
    struct login *pending; /* oldest first */
    size_t count;
};

/* Returns the connection, for the caller to free or hand on. */
static struct bufferevent *release(struct login *l) {
    struct bufferevent *connection = l->connection;
    DL_DELETE(l->logins->pending, l);
    l->logins->count--;
    omq_timer_free(l->timeout);
    free(l->host);
    free(l);
    return connection;
}

static void drop(void *login) {
    bufferevent_free(release(login));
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
                 omq_passwords_check(l->logins->context->passwords, p.connect.user,
                                     p.connect.password, omq_clock_utc());
    return right ? VERIFIED : REFUSED;
}

static void on_read(struct bufferevent *connection, void *ctx) {
    struct login *l = ctx;
    struct omq_logins *logins = l->logins;
    enum verdict verdict = judge_mqtt(l, bufferevent_get_input(connection));
    if (verdict == REFUSED)
        omq_mqtt_server_adopt(logins->mqtt, release(l), false);
    if (verdict != VERIFIED)
        return;
    struct omq_joined_space *joined = omq_space_table_reach(logins->spaces, l->host);
    if (joined)
        omq_mqtt_server_adopt(joined->mqtt, release(l), false);
    else
        drop(l);
}

static void on_event(struct bufferevent *connection, short events, void *ctx) {
    (void)connection, (void)events;
    drop(ctx);
}

static void await_connect(struct omq_logins *logins, struct bufferevent *connection,
                          const char *host) {
    OMQ_ASSERT(connection);
    if (logins->count == OMQ_LOGIN_MAX_PENDING)
        drop(logins->pending);
    struct login *l = omq_alloc(1, sizeof *l);
    *l = (struct login){.logins = logins, .host = omq_strdup(host), .connection = connection};
    l->timeout = omq_timer_new(logins->context->base, drop, l);
    omq_timer_after(l->timeout, OMQ_LOGIN_TIMEOUT);
    DL_APPEND(logins->pending, l);
    logins->count++;
    bufferevent_setcb(connection, on_read, NULL, on_event, l);
    bufferevent_enable(connection, EV_READ);
}

static void admit_http(void *ctx, struct omq_http_call *call, struct omq_http_request *request) {
    struct omq_logins *logins = ctx;
    const struct omq_gateway_context *context = logins->context;
    if (!omq_http_guard(&context->config->http, context->passwords, true, call, request) ||
        !request->authorized)
        return;
    struct omq_joined_space *joined =
        omq_space_table_reach(logins->spaces, request->peer->socks_host);
    omq_http_transfer(call, joined ? omq_http_api_server(joined->http) : NULL);
}

/* Only a WebSocket handshake gets this far. Its password may come in the CONNECT inside. */
static void handle_http(void *ctx, struct omq_http_call *call,
                        const struct omq_http_request *request) {
    struct omq_logins *logins = ctx;
    const struct omq_gateway_context *context = logins->context;
    struct bufferevent *stream = omq_websocket_accept(&logins->websockets, context->base, call,
                                                      request, context->config->http.timeout);
    if (stream)
        await_connect(logins, stream, request->peer->socks_host);
}

void omq_logins_adopt(struct omq_logins *logins, const struct omq_arrival *arrival) {
    struct event_base *base = logins->context->base;
    if (arrival->is_mqtt)
        await_connect(logins, bufferevent_socket_new(base, arrival->fd, BEV_OPT_CLOSE_ON_FREE),
                      arrival->host);
    else
        omq_http_server_adopt(logins->http, arrival->fd,
                              (struct omq_http_peer){.socks_host = arrival->host});
}

struct omq_logins *omq_logins_new(struct omq_space_table *spaces) {
    static const omq_time timeout = OMQ_LOGIN_TIMEOUT;
    static const uint64_t max_pending = OMQ_LOGIN_MAX_PENDING;
    const struct omq_gateway_context *context = spaces->context;
    struct omq_logins *logins = omq_alloc(1, sizeof *logins);
    *logins = (struct omq_logins){.spaces = spaces, .context = context};
    logins->mqtt = omq_mqtt_server_new(&(struct omq_mqtt_options){
        .base = context->base, .config = &context->config->mqtt, .rng = omq_rng_system()});
    logins->http = omq_http_server_new(&(struct omq_http_server_options){
        .engine = context->http_engine,
        .timeout = &timeout,
        .max_connections = &max_pending,
        .evict_oldest = true,
        .ctx = logins,
        .admit = admit_http,
        .handle = handle_http,
    });
    return logins;
}

void omq_logins_free(struct omq_logins *logins) {
    if (!logins)
        return;
    struct login *l, *next;
    DL_FOREACH_SAFE(logins->pending, l, next) {
        drop(l);
    }
    omq_http_server_free(logins->http);
    omq_websocket_close_all(&logins->websockets);
    omq_mqtt_server_free(logins->mqtt);
    free(logins);
}
