#include "space/message.h"

#include "base/text.h"
#include "space/topic.h"

enum {
    QOS_BITS = 3,
    RETAIN = 4,
    UTF8 = 8,
    EXPIRES = 16,
    HAS_CONTENT_TYPE = 32,
    HAS_RESPONSE_TOPIC = 64,
    HAS_CORRELATION = 128,
};

void omq_property_put(struct omq_buf *list, struct omq_bytes name, struct omq_bytes value) {
    omq_buf_bytes16(list, name);
    omq_buf_bytes16(list, value);
}

bool omq_property_next(struct omq_reader *list, struct omq_bytes *name, struct omq_bytes *value) {
    if (list->left == 0)
        return false;
    *name = omq_reader_bytes16(list);
    *value = omq_reader_bytes16(list);
    return !list->failed;
}

bool omq_property_find(struct omq_bytes list, struct omq_bytes name, struct omq_bytes *value) {
    struct omq_reader r = omq_reader_of(list);
    struct omq_bytes found;
    while (omq_property_next(&r, &found, value))
        if (omq_bytes_equal(found, name))
            return true;
    return false;
}

static bool is_string(struct omq_bytes text) {
    return text.len == 0 || (!memchr(text.data, 0, text.len) && omq_text_is_utf8(text));
}

static bool is_property_list(struct omq_bytes list) {
    struct omq_reader r = omq_reader_of(list);
    struct omq_bytes name;
    struct omq_bytes value;
    while (omq_property_next(&r, &name, &value))
        if (!is_string(name) || !is_string(value))
            return false;
    return !r.failed;
}

enum omq_err omq_message_check(const struct omq_message *m, struct omq_diag *diag) {
    enum omq_err err = omq_topic_check(m->topic, diag);
    if (err != OMQ_OK)
        return err;
    size_t properties =
        m->content_type.len + m->response_topic.len + m->correlation.len + m->user_properties.len;
    if (properties > OMQ_MESSAGE_MAX_PROPERTIES || m->content_type.len > UINT16_MAX ||
        m->correlation.len > UINT16_MAX)
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "move the data into the payload",
                        "the properties are over %zu KiB, or one is over 64 KiB",
                        OMQ_MESSAGE_MAX_PROPERTIES / OMQ_KIB);
    if (m->qos > 2)
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "use 0, 1 or 2", "there is no QoS %u", m->qos);
    if (!is_string(m->content_type) || !is_property_list(m->user_properties))
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "write it in UTF-8, without U+0000",
                        "a property is not valid text");
    if (m->response_topic.data && omq_topic_check(m->response_topic, NULL) != OMQ_OK)
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "name one topic, with no wildcard",
                        "the response topic is not a valid topic");
    return OMQ_OK;
}

bool omq_message_expired(const struct omq_message *message, omq_time now) {
    uint64_t second = now / OMQ_SECOND;
    /* `time` was rounded down, so the last second is still good. */
    return message->expires && second > message->time && second - message->time > message->expiry;
}

static void put_optional(struct omq_buf *out, struct omq_bytes value) {
    if (value.data)
        omq_buf_bytes16(out, value);
}

void omq_message_write_content(struct omq_buf *out, const struct omq_message *m) {
    omq_buf_u8(out, (uint8_t)(m->qos | (m->retain ? RETAIN : 0) | (m->utf8 ? UTF8 : 0) |
                              (m->expires ? EXPIRES : 0) |
                              (m->content_type.data ? HAS_CONTENT_TYPE : 0) |
                              (m->response_topic.data ? HAS_RESPONSE_TOPIC : 0) |
                              (m->correlation.data ? HAS_CORRELATION : 0)));
    omq_buf_u64(out, m->time);
    if (m->expires)
        omq_buf_u32(out, m->expiry);
    put_optional(out, m->content_type);
    put_optional(out, m->response_topic);
    put_optional(out, m->correlation);
    omq_buf_bytes32(out, m->user_properties);
    omq_buf_put(out, m->payload.data, m->payload.len);
}

static struct omq_bytes read_optional(struct omq_reader *r, bool present) {
    return present ? omq_reader_bytes16(r) : OMQ_BYTES(NULL, 0);
}

void omq_message_read_content(struct omq_reader *r, struct omq_message *out) {
    uint8_t flags = omq_reader_u8(r);
    out->qos = flags & QOS_BITS;
    out->retain = flags & RETAIN;
    out->utf8 = flags & UTF8;
    out->expires = flags & EXPIRES;
    out->time = omq_reader_u64(r);
    out->expiry = out->expires ? omq_reader_u32(r) : 0;
    out->content_type = read_optional(r, flags & HAS_CONTENT_TYPE);
    out->response_topic = read_optional(r, flags & HAS_RESPONSE_TOPIC);
    out->correlation = read_optional(r, flags & HAS_CORRELATION);
    out->user_properties = omq_reader_bytes32(r);
    out->payload = omq_reader_rest(r);
    /* Callers turn the time into nanoseconds. */
    if (out->time > UINT64_MAX / OMQ_SECOND - UINT32_MAX)
        r->failed = true;
}

void omq_message_write(struct omq_buf *out, const struct omq_message *message) {
    omq_buf_put(out, message->id, sizeof message->id);
    omq_buf_bytes16(out, message->topic);
    omq_message_write_content(out, message);
}

enum omq_err omq_message_parse(struct omq_message *out, struct omq_bytes bytes) {
    struct omq_reader r = omq_reader_of(bytes);
    struct omq_message message = {0};
    omq_reader_copy(&r, message.id, sizeof message.id);
    message.topic = omq_reader_bytes16(&r);
    omq_message_read_content(&r, &message);
    if (r.failed || omq_message_check(&message, NULL) != OMQ_OK)
        return OMQ_ERR_MALFORMED;
    *out = message;
    return OMQ_OK;
}
