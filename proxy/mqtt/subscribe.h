/* subscribe.h - SUBSCRIBE and UNSUBSCRIBE, with the $where and $since properties. */
#pragma once

#include "proxy/mqtt/connection.h"

void omq_mqtt_on_subscribe(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
void omq_mqtt_on_unsubscribe(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
