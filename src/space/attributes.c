#include "space/attributes.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"

#define MAX_NUMBER_LEN 127
#define MAX_SEARCHED 256 /* bytes of user properties */

static struct omq_value integer_value(int64_t integer) {
    return (struct omq_value){OMQ_VALUE_INTEGER, integer, (double)integer};
}

static json_t *parse_object(struct omq_bytes payload) {
    if (omq_bytes_start(payload, omq_bytes_of("\xef\xbb\xbf")))
        payload = OMQ_BYTES(payload.data + 3, payload.len - 3);
    payload = omq_text_trim(payload);
    if (payload.len == 0 || payload.len > OMQ_ATTRIBUTES_MAX_JSON || payload.data[0] != '{')
        return NULL;
    json_error_t error;
    json_t *json = json_loadb((const char *)payload.data, payload.len, JSON_ALLOW_NUL, &error);
    /* One integer past 64 bits should not cost the payload all its fields. */
    if (!json && json_error_code(&error) == json_error_numeric_overflow)
        json = json_loadb((const char *)payload.data, payload.len,
                          JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    return json;
}

static const json_t *find_field(const json_t *object, struct omq_bytes name) {
    while (json_is_object(object)) {
        const json_t *field = json_object_getn(object, (const char *)name.data, name.len);
        const uint8_t *dot = memchr(name.data, '.', name.len);
        if (field || !dot)
            return field;
        size_t head = (size_t)(dot - name.data);
        object = json_object_getn(object, (const char *)name.data, head);
        name = OMQ_BYTES(dot + 1, name.len - head - 1);
    }
    return NULL;
}

static json_t *index_properties(struct omq_bytes list) {
    json_t *index = json_object();
    struct omq_reader r = omq_reader_of(list);
    struct omq_bytes name;
    struct omq_bytes value;
    while (omq_property_next(&r, &name, &value))
        if (!json_object_getn(index, (const char *)name.data, name.len))
            json_object_setn_new_nocheck(index, (const char *)name.data, name.len,
                                         json_stringn_nocheck((const char *)value.data, value.len));
    return index;
}

static bool find_property(struct omq_attributes *attributes, struct omq_bytes name,
                          struct omq_bytes *value) {
    struct omq_bytes list = attributes->message->user_properties;
    if (list.len <= MAX_SEARCHED)
        return omq_property_find(list, name, value);
    if (!attributes->properties)
        attributes->properties = index_properties(list);
    const json_t *found =
        json_object_getn(attributes->properties, (const char *)name.data, name.len);
    *value = OMQ_BYTES(json_string_value(found), json_string_length(found));
    return found != NULL;
}

struct omq_value omq_attributes_get(struct omq_attributes *attributes, struct omq_bytes name) {
    struct omq_value value = {OMQ_VALUE_TEXT};
    if (find_property(attributes, name, &value.text))
        return value;
    if (!attributes->parsed)
        attributes->json = parse_object(attributes->message->payload);
    attributes->parsed = true;
    const json_t *field = find_field(attributes->json, name);
    if (json_is_string(field)) {
        value.text = OMQ_BYTES(json_string_value(field), json_string_length(field));
        return value;
    }
    if (json_is_integer(field))
        return integer_value(json_integer_value(field));
    if (json_is_boolean(field))
        return integer_value(json_is_true(field));
    if (json_is_real(field))
        return (struct omq_value){OMQ_VALUE_REAL, .real = json_real_value(field)};
    return (struct omq_value){OMQ_VALUE_NULL};
}

void omq_attributes_free(struct omq_attributes *attributes) {
    json_decref(attributes->json);
    json_decref(attributes->properties);
    *attributes = (struct omq_attributes){.message = attributes->message};
}

struct omq_value omq_value_as_number(const struct omq_value *value) {
    if (value->type != OMQ_VALUE_TEXT)
        return *value;
    const struct omq_value null = {OMQ_VALUE_NULL};
    struct omq_bytes trimmed = omq_text_trim(value->text);
    if (trimmed.len == 0 || trimmed.len > MAX_NUMBER_LEN || memchr(trimmed.data, 0, trimmed.len))
        return null;
    char text[MAX_NUMBER_LEN + 1] = {0};
    memcpy(text, trimmed.data, trimmed.len);
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0)
        return integer_value(trimmed.len == strlen("true"));
    if (strspn(text, "0123456789+-.eE") != trimmed.len)
        return null;
    char *end;
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (*end == 0 && errno == 0)
        return integer_value(integer);
    double real = strtod(text, &end);
    return *end == 0 && isfinite(real) ? (struct omq_value){OMQ_VALUE_REAL, .real = real} : null;
}
