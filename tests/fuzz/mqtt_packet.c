/* Whatever parses, in any version, can be measured and walked to its end. */
#include "mqtt/packet.h"
#include "tests/support/fuzz.h"

static void walk_properties(const struct omq_mqtt_properties *properties) {
    struct omq_reader r = omq_reader_of(properties->raw);
    struct omq_mqtt_property property;
    while (omq_mqtt_next_property(&r, &property))
        OMQ_ASSERT(omq_mqtt_has(properties, property.id));
    OMQ_ASSERT(omq_reader_done(&r));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    for (enum omq_mqtt_version version = OMQ_MQTT_31; version <= OMQ_MQTT_5; version++) {
        struct omq_mqtt_packet p;
        size_t len;
        if (omq_mqtt_parse(&p, OMQ_BYTES(data, size), version))
            continue;
        OMQ_ASSERT(omq_mqtt_measure(OMQ_BYTES(data, size), &len) == OMQ_OK && len == size);
        walk_properties(&p.properties);
        walk_properties(&p.publish.properties);
        walk_properties(&p.connect.will.properties);
        struct omq_reader r = omq_reader_of(p.filters);
        struct omq_mqtt_filter filter;
        while (omq_mqtt_next_filter(&r, p.type, &filter))
            OMQ_ASSERT(filter.qos <= 2 && filter.retain_handling <= 2);
        OMQ_ASSERT(omq_reader_done(&r));
    }
    return 0;
}
