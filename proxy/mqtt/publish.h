/* publish.h - what a client publishes: PUBLISH and PUBREL. */
#pragma once

#include "proxy/mqtt/connection.h"

/* The reason code for a message that the broker refused. */
enum omq_mqtt_reason omq_mqtt_refusal(enum omq_err err, const struct omq_message *message);
/* False if it must wait for room. */
bool omq_mqtt_on_publish(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
void omq_mqtt_on_release(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
