#include "proxy/http/publish_request.h"

#include <jansson.h>

#include "net/http/coding.h"
#include "proxy/http/ntfy.h"
#include "proxy/http/params.h"

/* Where parameters come from: the request, and for POST / the object in its body. */
struct source {
    const struct omq_http_request *request;
    json_t *object;
};

/* Null and 0 are how other programs leave a field out. */
static void put_json_text(struct omq_buf *out, const json_t *value) {
    if (json_is_string(value)) {
        omq_buf_put(out, json_string_value(value), json_string_length(value));
    } else if (value && !json_is_null(value) &&
               !(json_is_integer(value) && json_integer_value(value) == 0)) {
        char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        OMQ_ASSERT(text);
        omq_buf_put(out, text, strlen(text));
        free(text);
    }
}

/* An array becomes a list with commas. */
static void put_json_list(struct omq_buf *out, const json_t *value) {
    if (!json_is_array(value))
        put_json_text(out, value);
    for (size_t i = 0; i < json_array_size(value); i++) {
        omq_buf_put(out, ",", i > 0);
        put_json_text(out, json_array_get(value, i));
    }
}

/* As omq_http_param. In JSON only the first name counts. */
static char *get(const struct source *source, const char *names) {
    const json_t *value = json_object_getn(source->object, names, strcspn(names, " "));
    struct omq_buf text = {0};
    put_json_list(&text, value);
    char *result =
        text.len > 0 ? omq_strdup(omq_buf_text(&text)) : omq_http_param(source->request, names);
    omq_buf_free(&text);
    return result;
}

static bool get_flag(const struct source *source, const char *names, bool *out,
                     struct omq_http_error *error) {
    if (!json_object_getn(source->object, names, strcspn(names, " ")))
        return omq_http_flag(source->request, names, out, error);
    char *text = get(source, names);
    bool ok = !text || omq_text_to_bool(text, out);
    free(text);
    return ok || OMQ_HTTP_FAIL(error, 400, "write true or false", "cannot read the value of %.*s",
                               (int)strcspn(names, " "), names);
}

/* To ignore one of these would publish something other than what was asked for. */
static bool refuse_unsupported(const struct source *source, struct omq_http_error *error) {
    static const struct {
        const char *names, *instead;
    } features[] = {
        {"delay at in", "publish when the time comes"},
        {"attach a", "send the file as the body: fetching a URL would expose subscribers"},
        {"actions action", "use click"},
        {"email e-mail mail e", "use a webhook"},
        {"call", "use a webhook"},
        {"template tpl", "fill in the message before you publish it"},
    };
    for (size_t i = 0; i < OMQ_COUNT(features); i++) {
        const char *names = features[i].names;
        char *value = get(source, names);
        bool given = value != NULL;
        free(value);
        if (given)
            return OMQ_HTTP_FAIL(error, 400, features[i].instead, "%.*s is not supported",
                                 (int)strcspn(names, " "), names);
    }
    const char *coding = omq_http_get(&source->request->headers, "Content-Encoding");
    if (coding && !omq_http_is(omq_bytes_of(coding), "identity"))
        return OMQ_HTTP_FAIL(error, 415, "leave the header out to publish the bytes as they are",
                             "Content-Encoding is not supported");
    bool cache = true;
    return get_flag(source, "cache", &cache, error) &&
           (cache ||
            OMQ_HTTP_FAIL(error, 400, "leave it out",
                          "cache=no is not supported: every event passes through the log"));
}

static bool add_property(struct omq_publish_request *publish, struct omq_bytes name,
                         struct omq_bytes value, struct omq_http_error *error) {
    if (name.len > UINT16_MAX || value.len > UINT16_MAX)
        return OMQ_HTTP_FAIL(error, 413, "put long text in the message",
                             "a field is longer than %d bytes", UINT16_MAX);
    omq_property_put(&publish->properties, name, value);
    return true;
}

static void put_tags(struct omq_buf *out, const struct omq_http_fields *fields, bool headers) {
    static const char *const names[] = {"tags", "tag", "ta", "x-tags", "x-tag", "x-ta"};
    for (size_t i = 0; i < fields->len; i++) {
        const char *value = fields->items[i].value;
        for (size_t n = 0; *value && n < OMQ_COUNT(names); n++) {
            if (!omq_http_is(omq_bytes_of(fields->items[i].name), names[n]))
                continue;
            omq_buf_put(out, ",", out->len > 0);
            if (headers)
                omq_http_header_text(out, value);
            else
                omq_buf_put(out, value, strlen(value));
        }
    }
}

/* Tags are a list, so those of a repeated parameter add up. */
static bool read_tags(struct omq_publish_request *publish, const struct source *source,
                      struct omq_http_error *error) {
    struct omq_buf tags = {0};
    put_json_list(&tags, json_object_get(source->object, "tags"));
    put_tags(&tags, &source->request->headers, true);
    put_tags(&tags, &source->request->query, false);
    bool ok =
        tags.len == 0 || add_property(publish, omq_bytes_of("tags"), omq_buf_view(&tags), error);
    omq_buf_free(&tags);
    return ok;
}

static bool read_fields(struct omq_publish_request *publish, const struct source *source,
                        struct omq_http_error *error) {
    static const char *const fields[] = {"title t", "click", "filename file f", "icon",
                                         "sequence_id sequence-id sid"};
    bool ok = true;
    for (size_t i = 0; ok && i < OMQ_COUNT(fields); i++) {
        char *value = get(source, fields[i]);
        ok = !value || add_property(publish, OMQ_BYTES(fields[i], strcspn(fields[i], " ")),
                                    omq_bytes_of(value), error);
        free(value);
    }
    ok = ok && read_tags(publish, source, error);
    char *text = get(source, "priority prio p");
    if (ok && text) {
        char digit = (char)('0' + omq_ntfy_priority(omq_bytes_of(text)));
        ok = digit != '0'
                 ? add_property(publish, omq_bytes_of("priority"), OMQ_BYTES(&digit, 1), error)
                 : OMQ_HTTP_FAIL(error, 400, "use 1 to 5, or min, low, default, high or max",
                                 "unknown priority");
    }
    free(text);
    return ok;
}

static bool add_pair(struct omq_publish_request *publish, const char *pair,
                     struct omq_http_error *error) {
    size_t len = strcspn(pair, "=");
    if (pair[len] != '=')
        return OMQ_HTTP_FAIL(error, 400, "write NAME=VALUE", "a property has no =");
    return add_property(publish, omq_text_trim(OMQ_BYTES(pair, len)),
                        omq_text_trim(omq_bytes_of(pair + len + 1)), error);
}

static bool read_properties(struct omq_publish_request *publish,
                            const struct omq_http_fields *fields, bool headers,
                            struct omq_http_error *error) {
    bool ok = true;
    for (size_t i = 0; ok && i < fields->len; i++) {
        struct omq_bytes field = omq_bytes_of(fields->items[i].name);
        if (!omq_http_is(field, "property") && !omq_http_is(field, "x-property"))
            continue;
        struct omq_buf decoded = {0};
        if (headers)
            omq_http_header_text(&decoded, fields->items[i].value);
        ok = add_pair(publish, headers ? omq_buf_text(&decoded) : fields->items[i].value, error);
        omq_buf_free(&decoded);
    }
    return ok;
}

/* `property` is NAME=VALUE or a list of them, and `properties` an object as subscribers get it. */
static bool read_json_properties(struct omq_publish_request *publish, const json_t *object,
                                 struct omq_http_error *error) {
    json_t *pairs = json_object_get(object, "property");
    json_t *named = json_object_get(object, "properties");
    bool ok = true;
    size_t count = json_is_array(pairs) ? json_array_size(pairs) : pairs && !json_is_null(pairs);
    for (size_t i = 0; ok && i < count; i++) {
        const char *pair =
            json_string_value(json_is_array(pairs) ? json_array_get(pairs, i) : pairs);
        ok = add_pair(publish, pair ? pair : "", error);
    }
    if (ok && named && !json_is_null(named) && !json_is_object(named))
        return OMQ_HTTP_FAIL(error, 400, "write {\"NAME\": \"VALUE\"}",
                             "properties is not an object");
    for (void *it = json_object_iter(named); ok && it; it = json_object_iter_next(named, it)) {
        const json_t *value = json_object_iter_value(it);
        char *text = json_is_string(value) ? omq_strdup(json_string_value(value))
                                           : json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
        OMQ_ASSERT(text);
        ok = add_property(publish, omq_bytes_of(json_object_iter_key(it)), omq_bytes_of(text),
                          error);
        free(text);
    }
    return ok;
}

/* With a body, such as a file, the message is the text that goes with it. */
static bool read_payload(struct omq_publish_request *publish, const struct source *source,
                         struct omq_http_error *error) {
    char *text = get(source, "message m");
    for (const char *c = text; c && *c; c++) {
        bool newline =
            !source->object && c[0] == '\\' && c[1] == 'n'; /* a header cannot hold one */
        omq_buf_u8(&publish->payload, newline ? '\n' : (uint8_t)*c);
        c += newline;
    }
    free(text);
    struct omq_bytes words = omq_buf_view(&publish->payload);
    bool has_body = !source->object && source->request->body.len > 0;
    publish->message.payload = has_body ? omq_buf_view(&source->request->body) : words;
    return !has_body || words.len == 0 ||
           add_property(publish, omq_bytes_of("message"), words, error);
}

static bool is_typed_as_markdown(const struct omq_http_request *request) {
    const char *type = omq_http_get(&request->headers, "Content-Type");
    return type && omq_http_is(omq_text_trim(OMQ_BYTES(type, strcspn(type, ";"))), "text/markdown");
}

static bool read_object(struct source *source, struct omq_http_error *error) {
    struct omq_bytes body = omq_buf_view(&source->request->body);
    json_error_t problem = {0};
    if (body.len > 0 && omq_text_accept(&body, "the body", NULL) == OMQ_OK)
        source->object = json_loadb((const char *)body.data, body.len, 0, &problem);
    const json_t *message = json_object_get(source->object, "message");
    if (message && !json_is_string(message) && !json_is_null(message))
        return OMQ_HTTP_FAIL(error, 400, "to publish JSON, POST it to /TOPIC",
                             "message must be text");
    if (json_is_string(json_object_get(source->object, "topic")))
        return true;
    return OMQ_HTTP_FAIL(error, 400, "or name the topic in the URL, as in /TOPIC",
                         "the body must be a JSON object with a topic%s%s",
                         problem.text[0] ? ": " : "", problem.text);
}

static bool read_message(struct omq_publish_request *publish, const struct source *source,
                         bool levels, struct omq_http_error *error) {
    struct omq_message *message = &publish->message;
    bool markdown = is_typed_as_markdown(source->request);
    if (!refuse_unsupported(source, error) || !read_fields(publish, source, error) ||
        !read_properties(publish, &source->request->headers, true, error) ||
        !read_properties(publish, &source->request->query, false, error) ||
        !read_json_properties(publish, source->object, error) ||
        !read_payload(publish, source, error) ||
        !get_flag(source, "retain", &message->retain, error) ||
        !get_flag(source, "markdown md", &markdown, error))
        return false;
    message->topic = omq_bytes_of(publish->topic);
    if (message->payload.len == 0 && !levels && !message->retain)
        message->payload = omq_bytes_of("triggered"); /* as ntfy does */
    message->qos = 2; /* so that each subscriber gets the most that it asked for */
    message->user_properties = omq_buf_view(&publish->properties);
    if (markdown)
        message->content_type = omq_bytes_of("text/markdown");
    enum omq_err err = omq_message_check(message, &error->diag);
    error->status = err == OMQ_ERR_LIMIT ? 413 : 400;
    return err == OMQ_OK;
}

bool omq_publish_request_read(struct omq_publish_request *publish,
                              const struct omq_http_request *request,
                              struct omq_http_error *error) {
    struct source source = {request};
    const char *path = request->path;
    bool levels = strncmp(path, OMQ_HTTP_LEVELS_PATH, strlen(OMQ_HTTP_LEVELS_PATH)) == 0;
    path += levels ? strlen(OMQ_HTTP_LEVELS_PATH) : 1;
    bool ok = levels || *path ? omq_http_topic(&publish->topic, omq_bytes_of(path), levels, error)
                              : read_object(&source, error);
    if (ok && source.object)
        publish->topic = omq_strdup(json_string_value(json_object_get(source.object, "topic")));
    ok = ok && read_message(publish, &source, levels, error);
    json_decref(source.object);
    return ok;
}

void omq_publish_request_free(struct omq_publish_request *publish) {
    free(publish->topic);
    omq_buf_free(&publish->payload);
    omq_buf_free(&publish->properties);
}
