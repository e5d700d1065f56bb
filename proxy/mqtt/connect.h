/* connect.h - CONNECT and DISCONNECT: checks a client in, and opens its session. */
#pragma once

#include "proxy/mqtt/connection.h"

/* `parsed` is the parser's verdict on the packet. `app` and `evict` are the new session's
 * callbacks: see broker/session.h. */
void omq_mqtt_on_connect(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p,
                         enum omq_mqtt_reason parsed, struct omq_app app, void (*evict)(void *ctx));
void omq_mqtt_on_disconnect(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
