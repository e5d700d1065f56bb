/* server.h - MQTT 3.1, 3.1.1 and 5 for one space, over connections that others accept. */
#pragma once

#include "broker/broker.h"

struct bufferevent;
struct omq_passwords;
struct omq_mqtt_server;

struct omq_mqtt_config {
    struct omq_config_list deny; /* filters that are refused */
    omq_time max_keepalive;      /* or 0 */
};

/* The keys of [mqtt]. */
extern const struct omq_config_key omq_mqtt_keys[];

/* All are borrowed until the server is freed. The config is read at each use, so it may change. */
struct omq_mqtt_options {
    struct event_base *base;
    struct omq_broker *broker; /* or NULL, if no client can be let in */
    const struct omq_mqtt_config *config;
    struct omq_passwords *passwords; /* or NULL */
    struct omq_rng rng;
};

struct omq_mqtt_server *omq_mqtt_server_new(const struct omq_mqtt_options *options) OMQ_NONNULL;
/* Closes every connection, while the broker and its network still exist. Accepts NULL. */
void omq_mqtt_server_free(struct omq_mqtt_server *server);

/* Takes over a connected bufferevent, and frees it in the end, so make it with
 * BEV_OPT_CLOSE_ON_FREE. Its CONNECT is unread, and may be in its input already; output that is
 * waiting goes first. Callbacks, time-outs and watermarks are replaced. A socket that has reported
 * its end is fine. `trusted` skips the password check.
 *
 * To close, the server lets the output drain, calls bufferevent_flush with BEV_FINISHED, and waits
 * a moment for the other side's end before it frees the bufferevent. */
void omq_mqtt_server_adopt(struct omq_mqtt_server *server, struct bufferevent *bev, bool trusted);

typedef void omq_mqtt_pass_fn(void *ctx, int fd, bool trusted);
/* The same for a socket, except that it is passed on, with nothing read from it, if it starts as a
 * WebSocket handshake does. */
void omq_mqtt_server_adopt_or_pass(struct omq_mqtt_server *server, int fd, bool trusted,
                                   omq_mqtt_pass_fn *pass, void *ctx);
