/* aliases.h - the topic aliases of MQTT 5, for one direction of a connection. */
#pragma once

#include "base/buf.h"

#define OMQ_MQTT_MAX_ALIASES 64

struct omq_mqtt_aliases {
    struct omq_buf *topics; /* OMQ_MQTT_MAX_ALIASES of them, from first use */
    size_t count, limit;    /* of those that the server assigns */
};

/* An alias is from 1 to OMQ_MQTT_MAX_ALIASES, and one that is not set has no topic. */
void omq_mqtt_alias_set(struct omq_mqtt_aliases *a, size_t alias, struct omq_bytes topic);
struct omq_bytes omq_mqtt_alias_get(const struct omq_mqtt_aliases *a, size_t alias);
/* Among those that the server has assigned, or 0. */
size_t omq_mqtt_alias_find(const struct omq_mqtt_aliases *a, struct omq_bytes topic);
void omq_mqtt_aliases_free(struct omq_mqtt_aliases *a);
