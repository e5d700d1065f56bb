/* packet.h - parses the packets that an MQTT client sends, in versions 3.1, 3.1.1 and 5. No I/O. */
#pragma once

#include "mqtt/wire.h"
#include "space/message.h"

/* What PUBLISH and a will have in common. */
struct omq_mqtt_publish {
    struct omq_bytes topic, payload;
    struct omq_mqtt_properties properties;
    uint8_t qos;
    bool retain;
};

struct omq_mqtt_connect {
    enum omq_mqtt_version version;
    bool clean_start, has_will;
    bool bridge; /* another broker, which must not get its own events back */
    uint16_t keep_alive;
    struct omq_bytes client_id, user, password;
    struct omq_mqtt_publish will;
};

/* One entry of a SUBSCRIBE or an UNSUBSCRIBE. */
struct omq_mqtt_filter {
    struct omq_bytes text;
    uint8_t qos, retain_handling;
    bool no_local, retain_as_published;
};

/* The views point into the parsed bytes. */
struct omq_mqtt_packet {
    enum omq_mqtt_type type;
    uint16_t id;
    uint8_t reason;
    struct omq_mqtt_properties properties; /* of any packet but PUBLISH */
    struct omq_mqtt_connect connect;
    struct omq_mqtt_publish publish;
    struct omq_bytes filters;
};

/* Parses one whole packet on a connection that speaks `version`, which a CONNECT ignores. Topics
 * and filters are checked as strings only. On failure `connect.version` is still set, if the
 * packet is a CONNECT that names a known version. */
enum omq_mqtt_reason omq_mqtt_parse(struct omq_mqtt_packet *out, struct omq_bytes bytes,
                                    enum omq_mqtt_version version);
/* Consumes one entry from a reader over `filters`. False at the end. */
bool omq_mqtt_next_filter(struct omq_reader *r, enum omq_mqtt_type type,
                          struct omq_mqtt_filter *out);
/* Keeps what is forwarded, and nothing else. The user properties are written to `storage`. */
struct omq_message omq_mqtt_message(const struct omq_mqtt_publish *publish,
                                    struct omq_buf *storage);
/* The other way: appends a message's properties, with this in place of its expiry. */
void omq_mqtt_put_message(struct omq_buf *out, const struct omq_message *m, uint32_t expiry);
