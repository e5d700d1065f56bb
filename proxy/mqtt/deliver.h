/* deliver.h - the events that a client is sent, and its acknowledgements. */
#pragma once

#include "proxy/mqtt/connection.h"

/* Writes deliveries while the connection has room. */
void omq_mqtt_deliver(struct omq_mqtt_connection *c);
/* PUBACK, PUBREC or PUBCOMP. */
void omq_mqtt_on_ack(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
