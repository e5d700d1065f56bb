/* wire.h - the parts that all MQTT packets are made of: frames, integers, strings and properties.
 * No I/O. Readers fail as base/reader.h does, and views point into the parsed bytes. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

#define OMQ_MQTT_MAX_HEADER 5 /* a packet's first byte and its longest length */
#define OMQ_MQTT_MAX_VARINT 268435455

enum omq_mqtt_version { OMQ_MQTT_31 = 3, OMQ_MQTT_311 = 4, OMQ_MQTT_5 = 5 };

enum omq_mqtt_type {
    OMQ_MQTT_WILL, /* not a packet: the place of a will's properties */
    OMQ_MQTT_CONNECT,
    OMQ_MQTT_CONNACK,
    OMQ_MQTT_PUBLISH,
    OMQ_MQTT_PUBACK,
    OMQ_MQTT_PUBREC,
    OMQ_MQTT_PUBREL,
    OMQ_MQTT_PUBCOMP,
    OMQ_MQTT_SUBSCRIBE,
    OMQ_MQTT_SUBACK,
    OMQ_MQTT_UNSUBSCRIBE,
    OMQ_MQTT_UNSUBACK,
    OMQ_MQTT_PINGREQ,
    OMQ_MQTT_PINGRESP,
    OMQ_MQTT_DISCONNECT,
    OMQ_MQTT_AUTH,
};

/* MQTT 5's reason codes. Those from 0x80 are failures. */
enum omq_mqtt_reason {
    OMQ_MQTT_SUCCESS = 0x00,
    OMQ_MQTT_WITH_WILL = 0x04,
    OMQ_MQTT_NO_SUBSCRIPTION = 0x11,
    OMQ_MQTT_FAILURE = 0x80,
    OMQ_MQTT_MALFORMED = 0x81,
    OMQ_MQTT_PROTOCOL_ERROR = 0x82,
    OMQ_MQTT_NOT_SUPPORTED = 0x83,
    OMQ_MQTT_BAD_VERSION = 0x84,
    OMQ_MQTT_BAD_CLIENT_ID = 0x85,
    OMQ_MQTT_BAD_PASSWORD = 0x86,
    OMQ_MQTT_NOT_AUTHORIZED = 0x87,
    OMQ_MQTT_BAD_AUTH_METHOD = 0x8c,
    OMQ_MQTT_KEEP_ALIVE_TIMEOUT = 0x8d,
    OMQ_MQTT_TAKEN_OVER = 0x8e,
    OMQ_MQTT_BAD_FILTER = 0x8f,
    OMQ_MQTT_BAD_TOPIC = 0x90,
    OMQ_MQTT_ID_NOT_FOUND = 0x92,
    OMQ_MQTT_TOO_MANY_IN_FLIGHT = 0x93,
    OMQ_MQTT_BAD_ALIAS = 0x94,
    OMQ_MQTT_TOO_LARGE = 0x95,
    OMQ_MQTT_QUOTA = 0x97,
};

enum omq_mqtt_property_id {
    OMQ_MQTT_PAYLOAD_FORMAT = 0x01,
    OMQ_MQTT_MESSAGE_EXPIRY = 0x02,
    OMQ_MQTT_CONTENT_TYPE = 0x03,
    OMQ_MQTT_RESPONSE_TOPIC = 0x08,
    OMQ_MQTT_CORRELATION_DATA = 0x09,
    OMQ_MQTT_SUBSCRIPTION_ID = 0x0b,
    OMQ_MQTT_SESSION_EXPIRY = 0x11,
    OMQ_MQTT_ASSIGNED_CLIENT_ID = 0x12,
    OMQ_MQTT_SERVER_KEEP_ALIVE = 0x13,
    OMQ_MQTT_AUTH_METHOD = 0x15,
    OMQ_MQTT_AUTH_DATA = 0x16,
    OMQ_MQTT_REQUEST_PROBLEM = 0x17,
    OMQ_MQTT_WILL_DELAY = 0x18,
    OMQ_MQTT_REQUEST_RESPONSE = 0x19,
    OMQ_MQTT_RESPONSE_INFORMATION = 0x1a,
    OMQ_MQTT_SERVER_REFERENCE = 0x1c,
    OMQ_MQTT_REASON_STRING = 0x1f,
    OMQ_MQTT_RECEIVE_MAXIMUM = 0x21,
    OMQ_MQTT_ALIAS_MAXIMUM = 0x22,
    OMQ_MQTT_TOPIC_ALIAS = 0x23,
    OMQ_MQTT_MAXIMUM_QOS = 0x24,
    OMQ_MQTT_RETAIN_AVAILABLE = 0x25,
    OMQ_MQTT_USER_PROPERTY = 0x26,
    OMQ_MQTT_MAXIMUM_PACKET = 0x27,
    OMQ_MQTT_WILDCARDS_AVAILABLE = 0x28,
    OMQ_MQTT_IDS_AVAILABLE = 0x29,
    OMQ_MQTT_SHARED_AVAILABLE = 0x2a,
};

struct omq_mqtt_property {
    enum omq_mqtt_property_id id;
    uint32_t number;
    struct omq_bytes name; /* of a user property */
    struct omq_bytes value;
};

/* A checked block of properties. A zeroed struct has none. */
struct omq_mqtt_properties {
    uint64_t present; /* a bit for each id */
    struct omq_bytes raw;
};

/* Measures the packet that starts at `start`. Gives OMQ_ERR_NOT_FOUND until its header is whole,
 * which takes at most OMQ_MQTT_MAX_HEADER bytes. */
OMQ_MUST_USE enum omq_err omq_mqtt_measure(struct omq_bytes start, size_t *packet_len);

/* Refuses an integer that takes more bytes than it needs. */
uint32_t omq_mqtt_read_varint(struct omq_reader *r);
/* Well-formed UTF-8 without U+0000, of at most 65,535 bytes. */
bool omq_mqtt_is_string(struct omq_bytes text);
struct omq_bytes omq_mqtt_read_string(struct omq_reader *r);
/* Reads a length and its properties, and checks that each is in range, belongs in `place` and
 * repeats only if it may. */
enum omq_mqtt_reason omq_mqtt_read_properties(struct omq_reader *r, enum omq_mqtt_type place,
                                              struct omq_mqtt_properties *out);
/* Consumes one property from a reader over `raw`. False at the end, and on failure. */
bool omq_mqtt_next_property(struct omq_reader *r, struct omq_mqtt_property *out);

bool omq_mqtt_has(const struct omq_mqtt_properties *p, enum omq_mqtt_property_id id);
uint32_t omq_mqtt_number(const struct omq_mqtt_properties *p, enum omq_mqtt_property_id id,
                         uint32_t fallback);
/* A string or binary property; `data` is NULL if it is absent. */
struct omq_bytes omq_mqtt_text(const struct omq_mqtt_properties *p, enum omq_mqtt_property_id id);

size_t omq_mqtt_varint_len(size_t value);
void omq_mqtt_put_varint(struct omq_buf *out, size_t value);
/* A packet's fixed header, before `remaining` bytes. */
void omq_mqtt_put_header(struct omq_buf *out, enum omq_mqtt_type type, unsigned flags,
                         size_t remaining);
/* Each appends one property. The caller has checked that the value fits. */
void omq_mqtt_put_number(struct omq_buf *out, enum omq_mqtt_property_id id, uint32_t value);
void omq_mqtt_put_text(struct omq_buf *out, enum omq_mqtt_property_id id, struct omq_bytes value);
void omq_mqtt_put_pair(struct omq_buf *out, struct omq_bytes name, struct omq_bytes value);
