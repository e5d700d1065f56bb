#include "mqtt/wire.h"

#include "base/text.h"

enum shape { UNKNOWN, FLAG, U16, U32, VARINT, STRING, BINARY, PAIR };

#define IN(type) (1U << OMQ_MQTT_##type)
#define IN_MESSAGE (IN(PUBLISH) | IN(WILL))
#define IN_GREETING (IN(CONNECT) | IN(CONNACK))
#define IN_ANSWER                                                                                  \
    (IN(CONNACK) | IN(PUBACK) | IN(PUBREC) | IN(PUBREL) | IN(PUBCOMP) | IN(SUBACK) |               \
     IN(UNSUBACK) | IN(DISCONNECT) | IN(AUTH))

/* Table 2-4 of MQTT 5. */
static const struct rule {
    enum shape shape;
    unsigned places;
    bool nonzero;
} rules[] = {
    [OMQ_MQTT_PAYLOAD_FORMAT] = {FLAG, IN_MESSAGE},
    [OMQ_MQTT_MESSAGE_EXPIRY] = {U32, IN_MESSAGE},
    [OMQ_MQTT_CONTENT_TYPE] = {STRING, IN_MESSAGE},
    [OMQ_MQTT_RESPONSE_TOPIC] = {STRING, IN_MESSAGE},
    [OMQ_MQTT_CORRELATION_DATA] = {BINARY, IN_MESSAGE},
    [OMQ_MQTT_SUBSCRIPTION_ID] = {VARINT, IN(PUBLISH) | IN(SUBSCRIBE), true},
    [OMQ_MQTT_SESSION_EXPIRY] = {U32, IN_GREETING | IN(DISCONNECT)},
    [OMQ_MQTT_ASSIGNED_CLIENT_ID] = {STRING, IN(CONNACK)},
    [OMQ_MQTT_SERVER_KEEP_ALIVE] = {U16, IN(CONNACK)},
    [OMQ_MQTT_AUTH_METHOD] = {STRING, IN_GREETING | IN(AUTH)},
    [OMQ_MQTT_AUTH_DATA] = {BINARY, IN_GREETING | IN(AUTH)},
    [OMQ_MQTT_REQUEST_PROBLEM] = {FLAG, IN(CONNECT)},
    [OMQ_MQTT_WILL_DELAY] = {U32, IN(WILL)},
    [OMQ_MQTT_REQUEST_RESPONSE] = {FLAG, IN(CONNECT)},
    [OMQ_MQTT_RESPONSE_INFORMATION] = {STRING, IN(CONNACK)},
    [OMQ_MQTT_SERVER_REFERENCE] = {STRING, IN(CONNACK) | IN(DISCONNECT)},
    [OMQ_MQTT_REASON_STRING] = {STRING, IN_ANSWER},
    [OMQ_MQTT_RECEIVE_MAXIMUM] = {U16, IN_GREETING, true},
    [OMQ_MQTT_ALIAS_MAXIMUM] = {U16, IN_GREETING},
    [OMQ_MQTT_TOPIC_ALIAS] = {U16, IN(PUBLISH)},
    [OMQ_MQTT_MAXIMUM_QOS] = {FLAG, IN(CONNACK)},
    [OMQ_MQTT_RETAIN_AVAILABLE] = {FLAG, IN(CONNACK)},
    [OMQ_MQTT_USER_PROPERTY] = {PAIR, UINT16_MAX},
    [OMQ_MQTT_MAXIMUM_PACKET] = {U32, IN_GREETING, true},
    [OMQ_MQTT_WILDCARDS_AVAILABLE] = {FLAG, IN(CONNACK)},
    [OMQ_MQTT_IDS_AVAILABLE] = {FLAG, IN(CONNACK)},
    [OMQ_MQTT_SHARED_AVAILABLE] = {FLAG, IN(CONNACK)},
};

enum omq_err omq_mqtt_measure(struct omq_bytes start, size_t *packet_len) {
    size_t remaining = 0;
    for (size_t i = 1; i < OMQ_MQTT_MAX_HEADER; i++) {
        if (i >= start.len)
            return OMQ_ERR_NOT_FOUND;
        remaining |= (size_t)(start.data[i] & 0x7f) << (7 * (i - 1));
        if (!(start.data[i] & 0x80)) {
            *packet_len = i + 1 + remaining;
            return OMQ_OK;
        }
    }
    return OMQ_ERR_MALFORMED;
}

uint32_t omq_mqtt_read_varint(struct omq_reader *r) {
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 28; shift += 7) {
        uint8_t byte = omq_reader_u8(r);
        value |= (uint32_t)(byte & 0x7f) << shift;
        if (shift > 0 && byte == 0)
            break;
        if (!(byte & 0x80))
            return value;
    }
    r->failed = true;
    return 0;
}

bool omq_mqtt_is_string(struct omq_bytes text) {
    if (text.len == 0)
        return true;
    return text.len <= UINT16_MAX && !memchr(text.data, 0, text.len) && omq_text_is_utf8(text);
}

struct omq_bytes omq_mqtt_read_string(struct omq_reader *r) {
    struct omq_bytes text = omq_reader_bytes16(r);
    r->failed = r->failed || !omq_mqtt_is_string(text);
    return text;
}

bool omq_mqtt_next_property(struct omq_reader *r, struct omq_mqtt_property *out) {
    if (r->failed || r->left == 0)
        return false;
    uint8_t id = omq_reader_u8(r);
    *out = (struct omq_mqtt_property){.id = id};
    switch (id < OMQ_COUNT(rules) ? rules[id].shape : UNKNOWN) {
    case FLAG:
        out->number = omq_reader_u8(r);
        break;
    case U16:
        out->number = omq_reader_u16(r);
        break;
    case U32:
        out->number = omq_reader_u32(r);
        break;
    case VARINT:
        out->number = omq_mqtt_read_varint(r);
        break;
    case STRING:
        out->value = omq_mqtt_read_string(r);
        break;
    case BINARY:
        out->value = omq_reader_bytes16(r);
        break;
    case PAIR:
        out->name = omq_mqtt_read_string(r);
        out->value = omq_mqtt_read_string(r);
        break;
    case UNKNOWN:
        r->failed = true;
        break;
    }
    return !r->failed;
}

static bool may_repeat(enum omq_mqtt_property_id id, enum omq_mqtt_type place) {
    return id == OMQ_MQTT_USER_PROPERTY ||
           (id == OMQ_MQTT_SUBSCRIPTION_ID && place == OMQ_MQTT_PUBLISH);
}

enum omq_mqtt_reason omq_mqtt_read_properties(struct omq_reader *r, enum omq_mqtt_type place,
                                              struct omq_mqtt_properties *out) {
    uint32_t len = omq_mqtt_read_varint(r);
    *out = (struct omq_mqtt_properties){.raw = omq_reader_take(r, len)};
    struct omq_reader block = omq_reader_of(out->raw);
    struct omq_mqtt_property property;
    while (omq_mqtt_next_property(&block, &property)) {
        const struct rule *rule = &rules[property.id];
        if (!(rule->places & 1U << place))
            return OMQ_MQTT_MALFORMED;
        if ((omq_mqtt_has(out, property.id) && !may_repeat(property.id, place)) ||
            (rule->nonzero && property.number == 0) || (rule->shape == FLAG && property.number > 1))
            return OMQ_MQTT_PROTOCOL_ERROR;
        out->present |= UINT64_C(1) << property.id;
    }
    return r->failed || block.failed ? OMQ_MQTT_MALFORMED : OMQ_MQTT_SUCCESS;
}

bool omq_mqtt_has(const struct omq_mqtt_properties *p, enum omq_mqtt_property_id id) {
    return p->present >> id & 1;
}

static bool find(const struct omq_mqtt_properties *p, enum omq_mqtt_property_id id,
                 struct omq_mqtt_property *out) {
    if (!omq_mqtt_has(p, id))
        return false;
    struct omq_reader r = omq_reader_of(p->raw);
    while (omq_mqtt_next_property(&r, out))
        if (out->id == id)
            return true;
    return false;
}

uint32_t omq_mqtt_number(const struct omq_mqtt_properties *p, enum omq_mqtt_property_id id,
                         uint32_t fallback) {
    struct omq_mqtt_property property;
    return find(p, id, &property) ? property.number : fallback;
}

struct omq_bytes omq_mqtt_text(const struct omq_mqtt_properties *p, enum omq_mqtt_property_id id) {
    struct omq_mqtt_property property;
    return find(p, id, &property) ? property.value : (struct omq_bytes){0};
}

size_t omq_mqtt_varint_len(size_t value) {
    size_t len = 1;
    while (value >>= 7)
        len++;
    return len;
}

void omq_mqtt_put_varint(struct omq_buf *out, size_t value) {
    OMQ_ASSERT(value <= OMQ_MQTT_MAX_VARINT);
    for (; value > 0x7f; value >>= 7)
        omq_buf_u8(out, (uint8_t)(value | 0x80));
    omq_buf_u8(out, (uint8_t)value);
}

void omq_mqtt_put_header(struct omq_buf *out, enum omq_mqtt_type type, unsigned flags,
                         size_t remaining) {
    omq_buf_u8(out, (uint8_t)(type << 4 | flags));
    omq_mqtt_put_varint(out, remaining);
}

void omq_mqtt_put_number(struct omq_buf *out, enum omq_mqtt_property_id id, uint32_t value) {
    enum shape shape = rules[id].shape;
    omq_buf_u8(out, (uint8_t)id);
    if (shape == FLAG)
        omq_buf_u8(out, (uint8_t)value);
    else if (shape == U16)
        omq_buf_u16(out, (uint16_t)value);
    else if (shape == U32)
        omq_buf_u32(out, value);
    else
        omq_mqtt_put_varint(out, value);
}

void omq_mqtt_put_text(struct omq_buf *out, enum omq_mqtt_property_id id, struct omq_bytes value) {
    omq_buf_u8(out, (uint8_t)id);
    omq_buf_bytes16(out, value);
}

void omq_mqtt_put_pair(struct omq_buf *out, struct omq_bytes name, struct omq_bytes value) {
    omq_mqtt_put_text(out, OMQ_MQTT_USER_PROPERTY, name);
    omq_buf_bytes16(out, value);
}
