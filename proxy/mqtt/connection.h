/* connection.h - one client's connection, shared by the files that handle its packets. */
#ifndef OMQ_PROXY_MQTT_CONNECTION_H
#define OMQ_PROXY_MQTT_CONNECTION_H

#include "base/deque.h"
#include "base/log_limit.h"
#include "broker/session.h"
#include "mqtt/packet.h"
#include "proxy/mqtt/server.h"

#define OMQ_MQTT_MAX_RECEIVE 1024       /* unreleased publishes from a version 5 client */
#define OMQ_MQTT_FILL_TO (64 * OMQ_KIB) /* of output, after which deliveries wait */
#define OMQ_MQTT_MAX_ALIASES 64         /* each way */

struct omq_mqtt_server {
    struct omq_mqtt_options options;
    struct omq_mqtt_connection *connections;
    struct omq_mqtt_connection *strangers; /* those that have not been let in, oldest first */
    size_t stranger_count;
    size_t input_held; /* by all connections */
    struct omq_log_limit log_limit;
    struct omq_buf scratch;
};

enum omq_mqtt_phase {
    OMQ_MQTT_GREETING, /* until CONNECT */
    OMQ_MQTT_OPEN,
    OMQ_MQTT_DRAINING, /* over, but the session stays until the last answers are durable */
    OMQ_MQTT_CLOSING,  /* the output is leaving */
    OMQ_MQTT_CLOSED,   /* waiting for the client's end, so that a reset does not eat the output */
};

struct omq_mqtt_aliases {
    struct omq_buf *topics; /* OMQ_MQTT_MAX_ALIASES of them, from first use */
    size_t count, limit;    /* of those that the server assigns */
};

struct omq_mqtt_connection {
    struct omq_mqtt_server *server;
    struct omq_mqtt_connection *prev, *next;
    struct omq_mqtt_connection *older, *newer; /* among the strangers; `older` is NULL if not one */
    struct bufferevent *bev;
    int socket; /* or -1 if the bufferevent is not a plain socket */
    struct event *timer;
    enum omq_mqtt_phase phase;
    omq_mqtt_pass_fn *pass; /* or NULL; see server.h */
    void *pass_ctx;
    bool trusted;
    bool ended, deaf; /* no more can be read; no more can be written */
    bool running, again;
    bool greeted; /* CONNACK has left */

    struct omq_session *session;
    enum omq_mqtt_version version;
    omq_time patience; /* for the client's next packet, or 0 */
    size_t max_packet; /* that the client takes */
    bool wants_reasons, has_expiry, bridge;
    struct omq_mqtt_aliases theirs, ours;

    /* A publish that met back-pressure, and the packets that must not overtake it. The others do,
     * so that a client that waits can still acknowledge and ping. */
    struct evbuffer *parked;
    size_t input_held; /* read and not handled, as last counted */
    /* Output is written to `out`. It then waits in `unsafe` until all that it follows from is on
     * disk: `barriers` says how much of it each ticket covers. */
    struct omq_buf out;
    struct evbuffer *unsafe;
    struct omq_deque barriers;
};

/* connection.c */
void omq_mqtt_connection_free(struct omq_mqtt_connection *c);
/* Does all that can be done now. It may free the connection. */
void omq_mqtt_run(void *connection);
void omq_mqtt_evict(void *connection);
/* Ends the connection; a failure is logged, and told to a client that can be told. `why` goes in
 * the log, so it must hold nothing of the client's. */
void omq_mqtt_end(struct omq_mqtt_connection *c, enum omq_mqtt_reason reason, const char *why);
size_t omq_mqtt_max_packet(const struct omq_mqtt_connection *c);

/* output.c */
size_t omq_mqtt_backlog(const struct omq_mqtt_connection *c);
/* Sends the output that is safe to send. */
void omq_mqtt_flush(struct omq_mqtt_connection *c);
void omq_mqtt_drop_unsafe(struct omq_mqtt_connection *c);
/* Writes a packet: `head`, then in version 5 a reason string if there is one and it may be sent,
 * then `tail`. */
void omq_mqtt_send(struct omq_mqtt_connection *c, enum omq_mqtt_type type, struct omq_bytes head,
                   const char *why, struct omq_bytes tail);
/* PUBACK, PUBREC, PUBREL or PUBCOMP. */
void omq_mqtt_send_ack(struct omq_mqtt_connection *c, enum omq_mqtt_type type, uint16_t id,
                       enum omq_mqtt_reason reason, const char *why);
void omq_mqtt_send_pong(struct omq_mqtt_connection *c);

/* connect.c. `parsed` is what the parser said of the packet. */
void omq_mqtt_on_connect(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p,
                         enum omq_mqtt_reason parsed);
void omq_mqtt_on_disconnect(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);

/* publish.c */
/* The reason code for a message that the broker refused. */
enum omq_mqtt_reason omq_mqtt_refusal(enum omq_err err, const struct omq_message *message);
/* False if it must wait for room. */
bool omq_mqtt_on_publish(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
void omq_mqtt_on_release(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);

/* subscribe.c */
void omq_mqtt_on_subscribe(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
void omq_mqtt_on_unsubscribe(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);

/* deliver.c */
/* Writes deliveries while the connection has room. */
void omq_mqtt_deliver(struct omq_mqtt_connection *c);
/* PUBACK, PUBREC or PUBCOMP. */
void omq_mqtt_on_ack(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);

/* aliases.c. An alias is from 1 to OMQ_MQTT_MAX_ALIASES, and one that is not set has no topic. */
void omq_mqtt_alias_set(struct omq_mqtt_aliases *a, size_t alias, struct omq_bytes topic);
struct omq_bytes omq_mqtt_alias_get(const struct omq_mqtt_aliases *a, size_t alias);
/* Among those that the server has assigned, or 0. */
size_t omq_mqtt_alias_find(const struct omq_mqtt_aliases *a, struct omq_bytes topic);
void omq_mqtt_aliases_free(struct omq_mqtt_aliases *a);

#endif
