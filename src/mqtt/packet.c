#include "mqtt/packet.h"

enum { DUP = 8 };

enum connect_flag {
    RESERVED = 0x01,
    CLEAN_START = 0x02,
    WILL = 0x04,
    WILL_QOS = 0x18,
    WILL_RETAIN = 0x20,
    PASSWORD = 0x40,
    USER = 0x80,
};

static enum omq_mqtt_reason read_properties(struct omq_reader *r, enum omq_mqtt_version version,
                                            enum omq_mqtt_type place,
                                            struct omq_mqtt_properties *out) {
    return version == OMQ_MQTT_5 ? omq_mqtt_read_properties(r, place, out) : OMQ_MQTT_SUCCESS;
}

static enum omq_mqtt_reason read_version(struct omq_reader *r, struct omq_mqtt_connect *c) {
    struct omq_bytes name = omq_reader_bytes16(r);
    /* A mosquitto bridge sets the top bit. */
    uint8_t level = omq_reader_u8(r);
    if (level == (0x80 | OMQ_MQTT_31) || level == (0x80 | OMQ_MQTT_311)) {
        c->bridge = true;
        level &= 0x7f;
    }
    bool old = omq_bytes_equal(name, omq_bytes_of("MQIsdp"));
    if (r->failed || (!old && !omq_bytes_equal(name, omq_bytes_of("MQTT"))))
        return OMQ_MQTT_MALFORMED;
    if (old ? level != OMQ_MQTT_31 : level != OMQ_MQTT_311 && level != OMQ_MQTT_5)
        return OMQ_MQTT_BAD_VERSION;
    c->version = level;
    return OMQ_MQTT_SUCCESS;
}

static bool connect_flags_are_valid(uint8_t flags, enum omq_mqtt_version version) {
    if ((flags & RESERVED) || (flags & WILL_QOS) == WILL_QOS)
        return false;
    if (version != OMQ_MQTT_31 && !(flags & WILL) && (flags & (WILL_QOS | WILL_RETAIN)))
        return false;
    return version == OMQ_MQTT_5 || (flags & (USER | PASSWORD)) != PASSWORD;
}

static enum omq_mqtt_reason parse_connect(struct omq_reader *r, struct omq_mqtt_packet *p) {
    struct omq_mqtt_connect *c = &p->connect;
    enum omq_mqtt_reason reason = read_version(r, c);
    if (reason)
        return reason;
    uint8_t flags = omq_reader_u8(r);
    if (!connect_flags_are_valid(flags, c->version))
        return OMQ_MQTT_MALFORMED;
    c->clean_start = flags & CLEAN_START;
    c->has_will = flags & WILL;
    c->keep_alive = omq_reader_u16(r);
    reason = read_properties(r, c->version, OMQ_MQTT_CONNECT, &p->properties);
    if (reason)
        return reason;
    c->client_id = omq_mqtt_read_string(r);
    if (c->has_will) {
        c->will.qos = (uint8_t)((flags & WILL_QOS) >> 3);
        c->will.retain = flags & WILL_RETAIN;
        reason = read_properties(r, c->version, OMQ_MQTT_WILL, &c->will.properties);
        c->will.topic = omq_mqtt_read_string(r);
        c->will.payload = omq_reader_bytes16(r);
    }
    /* In 3.1 the packet's length overrules these two flags. */
    if ((flags & USER) && (c->version != OMQ_MQTT_31 || r->left > 0))
        c->user = omq_mqtt_read_string(r);
    if ((flags & PASSWORD) && (c->version != OMQ_MQTT_31 || r->left > 0))
        c->password = omq_reader_bytes16(r);
    if (omq_mqtt_has(&p->properties, OMQ_MQTT_AUTH_DATA) &&
        !omq_mqtt_has(&p->properties, OMQ_MQTT_AUTH_METHOD))
        return OMQ_MQTT_PROTOCOL_ERROR;
    return reason;
}

static enum omq_mqtt_reason parse_publish(struct omq_reader *r, struct omq_mqtt_packet *p,
                                          unsigned flags, enum omq_mqtt_version version) {
    struct omq_mqtt_publish *m = &p->publish;
    m->retain = flags & 1;
    m->qos = flags >> 1 & 3;
    if (m->qos == 3 || (m->qos == 0 && (flags & DUP) && version != OMQ_MQTT_31))
        return OMQ_MQTT_MALFORMED;
    m->topic = omq_mqtt_read_string(r);
    if (m->qos > 0)
        p->id = omq_reader_u16(r);
    enum omq_mqtt_reason reason = read_properties(r, version, OMQ_MQTT_PUBLISH, &m->properties);
    m->payload = omq_reader_rest(r);
    if (!reason && !r->failed &&
        ((m->qos > 0 && p->id == 0) || omq_mqtt_has(&m->properties, OMQ_MQTT_SUBSCRIPTION_ID)))
        return OMQ_MQTT_PROTOCOL_ERROR;
    return reason;
}

/* In version 5 the properties may be left out, and then the reason too. */
static enum omq_mqtt_reason parse_outcome(struct omq_reader *r, struct omq_mqtt_packet *p,
                                          enum omq_mqtt_version version) {
    if (version == OMQ_MQTT_5 && r->left > 0)
        p->reason = omq_reader_u8(r);
    return r->left > 0 ? read_properties(r, version, p->type, &p->properties) : OMQ_MQTT_SUCCESS;
}

static uint8_t read_filter(struct omq_reader *r, enum omq_mqtt_type type,
                           struct omq_mqtt_filter *out) {
    out->text = omq_mqtt_read_string(r);
    uint8_t options = type == OMQ_MQTT_SUBSCRIBE ? omq_reader_u8(r) : 0;
    out->qos = options & 3;
    out->no_local = options & 4;
    out->retain_as_published = options & 8;
    out->retain_handling = options >> 4 & 3;
    return options;
}

bool omq_mqtt_next_filter(struct omq_reader *r, enum omq_mqtt_type type,
                          struct omq_mqtt_filter *out) {
    if (r->left == 0)
        return false;
    read_filter(r, type, out);
    return !r->failed;
}

static enum omq_mqtt_reason parse_filters(struct omq_reader *r, struct omq_mqtt_packet *p,
                                          enum omq_mqtt_version version) {
    p->id = omq_reader_u16(r);
    enum omq_mqtt_reason reason = read_properties(r, version, p->type, &p->properties);
    if (reason)
        return reason;
    p->filters = omq_reader_rest(r);
    struct omq_reader list = omq_reader_of(p->filters);
    while (list.left > 0) {
        struct omq_mqtt_filter filter;
        uint8_t options = read_filter(&list, p->type, &filter);
        if (list.failed || (options & (version == OMQ_MQTT_5 ? 0xc0 : 0xfc)))
            return OMQ_MQTT_MALFORMED;
        if (filter.qos == 3 || filter.retain_handling == 3)
            return OMQ_MQTT_PROTOCOL_ERROR;
    }
    if (!r->failed && (p->id == 0 || p->filters.len == 0))
        return OMQ_MQTT_PROTOCOL_ERROR;
    return OMQ_MQTT_SUCCESS;
}

static bool flags_are_valid(enum omq_mqtt_type type, unsigned flags,
                            enum omq_mqtt_version version) {
    if (type == OMQ_MQTT_PUBLISH)
        return true;
    if (type != OMQ_MQTT_PUBREL && type != OMQ_MQTT_SUBSCRIBE && type != OMQ_MQTT_UNSUBSCRIBE)
        return flags == 0 || version == OMQ_MQTT_31;
    /* 3.1 marks these as duplicates when it sends them again. */
    return flags == 2 || (version == OMQ_MQTT_31 && flags == (DUP | 2));
}

static enum omq_mqtt_reason parse_body(struct omq_reader *r, struct omq_mqtt_packet *p,
                                       unsigned flags, enum omq_mqtt_version version) {
    switch (p->type) {
    case OMQ_MQTT_CONNECT:
        return parse_connect(r, p);
    case OMQ_MQTT_PUBLISH:
        return parse_publish(r, p, flags, version);
    case OMQ_MQTT_PUBACK:
    case OMQ_MQTT_PUBREC:
    case OMQ_MQTT_PUBREL:
    case OMQ_MQTT_PUBCOMP:
        p->id = omq_reader_u16(r);
        return p->id ? parse_outcome(r, p, version) : OMQ_MQTT_MALFORMED;
    case OMQ_MQTT_SUBSCRIBE:
    case OMQ_MQTT_UNSUBSCRIBE:
        return parse_filters(r, p, version);
    case OMQ_MQTT_PINGREQ:
        return OMQ_MQTT_SUCCESS;
    case OMQ_MQTT_DISCONNECT:
        return parse_outcome(r, p, version);
    case OMQ_MQTT_WILL:
        return OMQ_MQTT_MALFORMED;
    default: /* only a server sends it; or it is AUTH, for which no method is offered */
        return OMQ_MQTT_PROTOCOL_ERROR;
    }
}

enum omq_mqtt_reason omq_mqtt_parse(struct omq_mqtt_packet *out, struct omq_bytes bytes,
                                    enum omq_mqtt_version version) {
    struct omq_reader r = omq_reader_of(bytes);
    uint8_t first = omq_reader_u8(&r);
    uint32_t remaining = omq_mqtt_read_varint(&r);
    *out = (struct omq_mqtt_packet){.type = first >> 4};
    if (r.failed || remaining != r.left || !flags_are_valid(out->type, first & 15, version))
        return OMQ_MQTT_MALFORMED;
    enum omq_mqtt_reason reason = parse_body(&r, out, first & 15, version);
    return reason || omq_reader_done(&r) ? reason : OMQ_MQTT_MALFORMED;
}

struct omq_message omq_mqtt_message(const struct omq_mqtt_publish *publish,
                                    struct omq_buf *storage) {
    const struct omq_mqtt_properties *given = &publish->properties;
    struct omq_reader r = omq_reader_of(given->raw);
    struct omq_mqtt_property property;
    storage->len = 0;
    while (omq_mqtt_next_property(&r, &property))
        if (property.id == OMQ_MQTT_USER_PROPERTY)
            omq_property_put(storage, property.name, property.value);
    return (struct omq_message){
        .topic = publish->topic,
        .payload = publish->payload,
        .qos = publish->qos,
        .retain = publish->retain,
        .utf8 = omq_mqtt_number(given, OMQ_MQTT_PAYLOAD_FORMAT, 0),
        .expires = omq_mqtt_has(given, OMQ_MQTT_MESSAGE_EXPIRY),
        .expiry = omq_mqtt_number(given, OMQ_MQTT_MESSAGE_EXPIRY, 0),
        .content_type = omq_mqtt_text(given, OMQ_MQTT_CONTENT_TYPE),
        .response_topic = omq_mqtt_text(given, OMQ_MQTT_RESPONSE_TOPIC),
        .correlation = omq_mqtt_text(given, OMQ_MQTT_CORRELATION_DATA),
        .user_properties = storage->len ? omq_buf_view(storage) : (struct omq_bytes){0},
    };
}

static void put_optional(struct omq_buf *out, enum omq_mqtt_property_id id,
                         struct omq_bytes value) {
    if (value.data)
        omq_mqtt_put_text(out, id, value);
}

void omq_mqtt_put_message(struct omq_buf *out, const struct omq_message *m, uint32_t expiry) {
    if (m->utf8)
        omq_mqtt_put_number(out, OMQ_MQTT_PAYLOAD_FORMAT, 1);
    if (m->expires)
        omq_mqtt_put_number(out, OMQ_MQTT_MESSAGE_EXPIRY, expiry);
    put_optional(out, OMQ_MQTT_CONTENT_TYPE, m->content_type);
    put_optional(out, OMQ_MQTT_RESPONSE_TOPIC, m->response_topic);
    put_optional(out, OMQ_MQTT_CORRELATION_DATA, m->correlation);
    struct omq_reader list = omq_reader_of(m->user_properties);
    struct omq_bytes name, value;
    while (omq_property_next(&list, &name, &value))
        omq_mqtt_put_pair(out, name, value);
}
