#include "proxy/socks/server.h"

#include <ctype.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <utlist.h>

#include "base/clock.h"
#include "base/log_limit.h"
#include "net/timer.h"
#include "proxy/socks/handshake.h"

#define USE_SOCKS5H "have the proxy resolve names: use socks5h://, and the host ALIAS.omq.alt"

struct pending {
    struct omq_socks_server *server;
    struct bufferevent *connection;
    struct omq_timer *timeout;
    struct omq_socks socks;
    bool trusted;
    struct pending *prev, *next;
};

struct omq_socks_server {
    struct omq_socks_config config;
    struct pending *pending; /* oldest first */
    size_t count;
    struct omq_log_limit log_limit;
    struct omq_diag unserved;
};

/* Returns the connection, for the caller to free or hand on. */
static struct bufferevent *release(struct pending *p) {
    struct bufferevent *connection = p->connection;
    bufferevent_setcb(connection, NULL, NULL, NULL, NULL);
    DL_DELETE(p->server->pending, p);
    p->server->count--;
    omq_timer_free(p->timeout);
    free(p);
    return connection;
}

static void drop(void *pending) {
    bufferevent_free(release(pending));
}

static void complain(struct omq_socks_server *server, const char *cause, const char *hint) {
    OMQ_LOG_LIMITED(&server->log_limit, OMQ_LOG_WARN, "SOCKS: %s; %s", cause, hint);
}

static void explain_refusal(const struct pending *p) {
    static const struct {
        const char *cause, *hint;
    } refusals[] = {
        [OMQ_SOCKS_NOT_SOCKS5] = {"refused an app that does not speak SOCKS5",
                                  "set this port as its socks5h:// proxy, or give it a direct "
                                  "listener: [space ALIAS] mqtt = HOST:PORT"},
        [OMQ_SOCKS_NO_METHOD] = {"refused an app that offers no known way to log in",
                                 "use no login, or a name and password"},
        [OMQ_SOCKS_BAD_LOGIN] = {"refused a wrong name or password", "see: onionmq password list"},
        [OMQ_SOCKS_NOT_CONNECT] = {"refused a command other than CONNECT",
                                   "the gateway carries only MQTT and HTTP, over TCP"},
        [OMQ_SOCKS_ADDRESS] = {"refused an IP address: the app may have asked DNS", USE_SOCKS5H},
    };
    if (p->socks.state == OMQ_SOCKS_UNKNOWN_HOST)
        complain(p->server, p->server->unserved.cause, p->server->unserved.hint);
    else if (p->socks.state != OMQ_SOCKS_NOT_ADMITTED) /* admission has said why */
        complain(p->server, refusals[p->socks.state].cause, refusals[p->socks.state].hint);
}

static bool check_login(void *ctx, struct omq_bytes user, struct omq_bytes password) {
    struct pending *p = ctx;
    struct omq_passwords *passwords = p->server->config.passwords;
    p->trusted = p->trusted || omq_passwords_check(passwords, user, password, omq_clock_utc());
    return p->trusted;
}

static bool check_host(void *ctx, const char *host) {
    struct pending *p = ctx;
    struct omq_socks_server *server = p->server;
    return server->config.serves(server->config.ctx, host, p->trusted, &server->unserved);
}

static void hand_on(struct pending *p, uint8_t first) {
    struct omq_socks_config config = p->server->config;
    struct omq_socks socks = p->socks;
    struct omq_arrival arrival = {
        .host = socks.state == OMQ_SOCKS_CONNECTED ? socks.host : NULL,
        .protocol = omq_socks_is_mqtt(first) ? OMQ_PROTOCOL_MQTT : OMQ_PROTOCOL_HTTP,
        .trusted = p->trusted,
    };
    arrival.connection = release(p);
    config.arrived(config.ctx, &arrival);
}

static void on_refusal_sent(struct bufferevent *connection, void *ctx) {
    (void)connection;
    drop(ctx);
}

static void on_event(struct bufferevent *connection, short events, void *ctx) {
    struct pending *p = ctx;
    (void)events;
    if (p->socks.state == OMQ_SOCKS_REQUEST &&
        evbuffer_get_length(bufferevent_get_input(connection)) == 0)
        complain(p->server, "an app greeted and hung up: it may have asked DNS", USE_SOCKS5H);
    drop(p);
}

static void on_read(struct bufferevent *connection, void *ctx) {
    struct pending *p = ctx;
    struct evbuffer *input = bufferevent_get_input(connection);
    size_t len = evbuffer_get_length(input);
    uint8_t *data = evbuffer_pullup(input, -1);
    /* An HTTP method: a browser asks for the status page. */
    if (p->socks.state == OMQ_SOCKS_GREETING && isupper(data[0])) {
        hand_on(p, data[0]);
        return;
    }

    struct omq_buf reply = {0};
    size_t used = omq_socks_feed(&p->socks, OMQ_BYTES(data, len), &reply);
    uint8_t first = used < len ? data[used] : 0;
    omq_wipe(data, used);
    evbuffer_drain(input, used);
    if (reply.len > 0)
        bufferevent_write(connection, reply.data, reply.len);
    omq_buf_free(&reply);

    if (p->socks.state == OMQ_SOCKS_CONNECTED && used < len) {
        hand_on(p, first);
    } else if (p->socks.state > OMQ_SOCKS_CONNECTED) {
        explain_refusal(p);
        bufferevent_disable(connection, EV_READ);
        bufferevent_setcb(connection, NULL, on_refusal_sent, on_event, p);
        if (evbuffer_get_length(bufferevent_get_output(connection)) == 0)
            drop(p);
    }
}

void omq_socks_server_accept(struct omq_socks_server *server, int fd, bool trusted) {
    if (server->count == OMQ_SOCKS_MAX_PENDING)
        drop(server->pending);
    struct pending *p = omq_alloc(1, sizeof *p);
    p->server = server;
    p->socks = (struct omq_socks){.ctx = p, .login = check_login, .serves = check_host};
    p->trusted = trusted;
    p->socks.barred = !trusted && !omq_passwords_required(server->config.passwords);
    p->connection = bufferevent_socket_new(server->config.base, fd, BEV_OPT_CLOSE_ON_FREE);
    OMQ_ASSERT(p->connection);
    p->timeout = omq_timer_new(server->config.base, drop, p);
    omq_timer_after(p->timeout, OMQ_SOCKS_TIMEOUT);
    DL_APPEND(server->pending, p);
    server->count++;
    bufferevent_setcb(p->connection, on_read, NULL, on_event, p);
    bufferevent_enable(p->connection, EV_READ);
}

struct omq_socks_server *omq_socks_server_new(const struct omq_socks_config *config) {
    struct omq_socks_server *server = omq_alloc(1, sizeof *server);
    server->config = *config;
    return server;
}

void omq_socks_server_free(struct omq_socks_server *server) {
    if (!server)
        return;
    struct pending *p, *next;
    DL_FOREACH_SAFE(server->pending, p, next) {
        drop(p);
    }
    free(server);
}
