#include "proxy/mqtt/aliases.h"

void omq_mqtt_alias_set(struct omq_mqtt_aliases *a, size_t alias, struct omq_bytes topic) {
    if (!a->topics)
        a->topics = omq_alloc(OMQ_MQTT_MAX_ALIASES, sizeof *a->topics);
    a->topics[alias - 1].len = 0;
    omq_buf_put(&a->topics[alias - 1], topic.data, topic.len);
}

struct omq_bytes omq_mqtt_alias_get(const struct omq_mqtt_aliases *a, size_t alias) {
    return a->topics ? omq_buf_view(&a->topics[alias - 1]) : (struct omq_bytes){0};
}

size_t omq_mqtt_alias_find(const struct omq_mqtt_aliases *a, struct omq_bytes topic) {
    size_t alias = a->count;
    while (alias > 0 && !omq_bytes_equal(omq_mqtt_alias_get(a, alias), topic))
        alias--;
    return alias;
}

void omq_mqtt_aliases_free(struct omq_mqtt_aliases *a) {
    for (size_t i = 0; a->topics && i < OMQ_MQTT_MAX_ALIASES; i++)
        omq_buf_free(&a->topics[i]);
    free(a->topics);
}
