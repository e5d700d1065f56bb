#include "proxy/gateway/event.h"

#include <string.h>

#include "base/text.h"
#include "net/json.h"
#include "proxy/http/coding.h"

static void add_payload(json_t *event, struct omq_bytes payload) {
    if (payload.len == 0 || (omq_text_is_utf8(payload) && !memchr(payload.data, 0, payload.len))) {
        json_object_set_new(event, "payload", omq_json_bytes(payload));
        return;
    }
    struct omq_buf coded = {0};
    omq_text_put_base64(&coded, payload);
    json_object_set_new(event, "payload", omq_json_bytes(omq_buf_view(&coded)));
    json_object_set_new(event, "encoding", json_string("base64"));
    omq_buf_free(&coded);
}

void omq_event_put_json(struct omq_buf *out, const struct omq_message *message, bool retained) {
    json_t *event = json_object(), *properties = json_array();
    json_object_set_new(event, "topic", omq_json_bytes(message->topic));
    add_payload(event, message->payload);
    json_object_set_new(event, "retained", json_boolean(retained));
    if (message->content_type.data)
        json_object_set_new(event, "content_type", omq_json_bytes(message->content_type));
    if (message->response_topic.data)
        json_object_set_new(event, "response_topic", omq_json_bytes(message->response_topic));
    struct omq_reader list = omq_reader_of(message->user_properties);
    for (struct omq_bytes name, value; omq_property_next(&list, &name, &value);)
        json_array_append_new(properties,
                              json_pack("[oo]", omq_json_bytes(name), omq_json_bytes(value)));
    if (json_array_size(properties) > 0)
        json_object_set(event, "properties", properties);
    omq_json_put_line(out, event);
    json_decref(properties);
    json_decref(event);
}
