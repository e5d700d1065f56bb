/* subscribe.h - SUBSCRIBE and UNSUBSCRIBE, with the $where and $since properties. */
#ifndef OMQ_PROXY_MQTT_SUBSCRIBE_H
#define OMQ_PROXY_MQTT_SUBSCRIBE_H

#include "proxy/mqtt/connection.h"

void omq_mqtt_on_subscribe(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);
void omq_mqtt_on_unsubscribe(struct omq_mqtt_connection *c, const struct omq_mqtt_packet *p);

#endif
