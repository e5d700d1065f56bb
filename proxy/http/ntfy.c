#include "proxy/http/ntfy.h"

#include <jansson.h>

#include "net/http/coding.h"
#include "net/json.h"

#define MAX_RECEIPT 4096

static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
#define BASE (sizeof digits - 1)

struct omq_label omq_ntfy_id(const uint8_t ref[static OMQ_EVENT_REF_LEN]) {
    struct omq_label id = {"e"};
    uint64_t number = omq_load_u64(ref);
    for (size_t i = OMQ_NTFY_ID_LEN - 1; i > 0; i--, number /= BASE)
        id.text[i] = digits[number % BASE];
    return id;
}

bool omq_ntfy_parse_id(const char *text, uint8_t ref[static OMQ_EVENT_REF_LEN]) {
    if (text[0] != 'e' || strlen(text) != OMQ_NTFY_ID_LEN)
        return false;
    uint64_t number = 0;
    for (size_t i = 1; i < OMQ_NTFY_ID_LEN; i++) {
        const char *digit = strchr(digits, text[i]);
        if (!digit || __builtin_mul_overflow(number, BASE, &number) ||
            __builtin_add_overflow(number, digit - digits, &number))
            return false;
    }
    omq_store_u64(ref, number);
    return true;
}

unsigned omq_ntfy_priority(struct omq_bytes text) {
    static const char *const names[] = {"min", "low", "default", "high", "max", "urgent"};
    text = omq_text_trim(text);
    if (text.len == 1 && text.data[0] >= '1' && text.data[0] <= '5')
        return text.data[0] - (unsigned)'0';
    for (unsigned i = 0; i < OMQ_COUNT(names); i++)
        if (omq_http_is(text, names[i]))
            return OMQ_MIN(i + 1, 5);
    return 0;
}

struct omq_bytes omq_ntfy_field(const struct omq_message *message, const char *name) {
    struct omq_bytes value;
    return omq_property_find(message->user_properties, omq_bytes_of(name), &value)
               ? value
               : omq_bytes_of("");
}

/* NULL unless `text` is UTF-8, which makes the setters below do nothing. */
static void set_unless_empty(json_t *object, const char *key, struct omq_bytes text) {
    if (text.len > 0)
        json_object_set_new(object, key, omq_json_bytes(text));
}

static void set_payload(json_t *object, struct omq_bytes payload) {
    if (json_object_set_new(object, "message", omq_json_bytes(payload)) == 0)
        return;
    struct omq_buf text = {0};
    omq_text_put_base64(&text, payload);
    json_object_set_new(object, "message", omq_json_bytes(omq_buf_view(&text)));
    json_object_set_new(object, "encoding", json_string("base64"));
    omq_buf_free(&text);
}

static void set_fields(json_t *object, const struct omq_message *message) {
    set_unless_empty(object, "title", omq_ntfy_field(message, "title"));
    unsigned priority = omq_ntfy_priority(omq_ntfy_field(message, "priority"));
    if (priority > 0)
        json_object_set_new(object, "priority", json_integer(priority));
    struct omq_bytes list = omq_ntfy_field(message, "tags"), tag;
    if (list.len > 0)
        json_object_set_new(object, "tags", json_array());
    while (omq_http_next_item(&list, ',', &tag))
        json_array_append_new(json_object_get(object, "tags"), omq_json_bytes(tag));
    set_unless_empty(object, "click", omq_ntfy_field(message, "click"));
    set_unless_empty(object, "content_type", message->content_type);
}

/* Those that set_fields has not shown. Of two with one name, the first counts, as in filters. */
static void set_properties(json_t *object, const struct omq_message *message) {
    static const char *const shown[] = {"title", "priority", "tags", "click"};
    json_t *properties = json_object();
    struct omq_reader list = omq_reader_of(message->user_properties);
    struct omq_bytes name, value;
    while (omq_property_next(&list, &name, &value))
        if (!json_object_getn(properties, (const char *)name.data, name.len))
            json_object_setn_new(properties, (const char *)name.data, name.len,
                                 omq_json_bytes(value));
    for (size_t i = 0; i < OMQ_COUNT(shown); i++)
        if (json_object_get(object, shown[i]))
            json_object_del(properties, shown[i]);
    if (json_object_size(properties) > 0)
        json_object_set(object, "properties", properties);
    json_decref(properties);
}

static json_t *begin_event(const uint8_t *ref, uint64_t time, const char *kind,
                           struct omq_bytes topic) {
    json_t *object = json_pack("{sssIss}", "id", omq_ntfy_id(ref).text, "time",
                               (json_int_t)OMQ_MIN(time, INT64_MAX), "event", kind);
    json_object_set_new(object, "topic", omq_json_bytes(topic));
    return object;
}

static void finish_event(struct omq_buf *out, json_t *object) {
    omq_json_put_line(out, object);
    json_decref(object);
}

void omq_ntfy_put_message(struct omq_buf *out, const struct omq_message *message, bool retained) {
    json_t *object = begin_event(message->id, message->time, "message", message->topic);
    set_payload(object, message->payload);
    set_fields(object, message);
    set_properties(object, message);
    if (retained)
        json_object_set_new(object, "retained", json_true());
    finish_event(out, object);
}

static bool put_if_short(struct omq_buf *out, const struct omq_message *message) {
    size_t start = out->len;
    if (message->payload.len >= MAX_RECEIPT)
        return false;
    omq_ntfy_put_message(out, message, false);
    if (out->len - start < MAX_RECEIPT)
        return true;
    out->len = start;
    return false;
}

void omq_ntfy_put_receipt(struct omq_buf *out, const struct omq_message *message) {
    struct omq_message cut = *message;
    char *size = omq_format("(%zu bytes)", message->payload.len);
    cut.payload = omq_bytes_of(size);
    if (!put_if_short(out, message) && !put_if_short(out, &cut)) {
        cut.user_properties = (struct omq_bytes){0};
        /* JSON may take six bytes for one of the topic. */
        cut.topic = cut.topic.len < MAX_RECEIPT / 8 ? cut.topic : omq_bytes_of("");
        omq_ntfy_put_message(out, &cut, false);
    }
    free(size);
}

void omq_ntfy_put_notice(struct omq_buf *out, const char *kind, const char *topic,
                         struct omq_bytes text, omq_time now) {
    /* Resuming from the id of all zeros replays everything, so it can lose nothing. */
    static const uint8_t no_event[OMQ_EVENT_REF_LEN];
    json_t *object = begin_event(no_event, now / OMQ_SECOND, kind, omq_bytes_of(topic));
    set_unless_empty(object, "message", text);
    finish_event(out, object);
}
