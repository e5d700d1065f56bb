#include "net/http/request.h"

#include <strings.h>

#include "base/text.h"
#include "net/http/coding.h"

const char *omq_http_get(const struct omq_http_fields *fields, const char *name) {
    for (size_t i = 0; i < fields->len; i++)
        if (strcasecmp(fields->items[i].name, name) == 0)
            return fields->items[i].value;
    return NULL;
}

bool omq_http_lists(const struct omq_http_fields *fields, const char *name, const char *token) {
    for (size_t i = 0; i < fields->len; i++) {
        if (strcasecmp(fields->items[i].name, name) != 0)
            continue;
        struct omq_bytes list = omq_bytes_of(fields->items[i].value), item;
        while (omq_http_next_item(&list, ',', &item))
            if (omq_http_is(item, token))
                return true;
    }
    return false;
}

void omq_http_fields_add(struct omq_http_fields *fields, char *name, char *value) {
    fields->items = omq_realloc(fields->items, fields->len + 1, sizeof *fields->items);
    fields->items[fields->len++] = (struct omq_http_field){name, value};
}

void omq_http_fields_free(struct omq_http_fields *fields) {
    for (size_t i = 0; i < fields->len; i++) {
        free(fields->items[i].name);
        omq_wipe_free(fields->items[i].value, strlen(fields->items[i].value));
    }
    free(fields->items);
    *fields = (struct omq_http_fields){0};
}

static bool are_few(const struct omq_http_fields *fields, struct omq_http_error *error) {
    return fields->len <= OMQ_HTTP_MAX_FIELDS ||
           OMQ_HTTP_FAIL(error, 431, "send fewer", "more than %d headers or query parameters",
                         OMQ_HTTP_MAX_FIELDS);
}

static bool is_word(const char *text) {
    const char *end = text;
    while ((uint8_t)*end > ' ' && *end != 0x7f)
        end++;
    return end > text && !*end;
}

static bool add_parameter(struct omq_http_fields *query, struct omq_bytes pair,
                          struct omq_http_error *error) {
    const uint8_t *equals = memchr(pair.data, '=', pair.len);
    size_t name_len = equals ? (size_t)(equals - pair.data) : pair.len;
    size_t skip = name_len + (equals != NULL);
    char *name = omq_http_unescape(OMQ_BYTES(pair.data, name_len), true);
    char *value = omq_http_unescape(OMQ_BYTES(pair.data + skip, pair.len - skip), true);
    if (!name || !value) {
        free(name);
        free(value);
        return OMQ_HTTP_FAIL(error, 400, "send binary data as the body", "the query holds %%00");
    }
    omq_http_fields_add(query, name, value);
    return are_few(query, error);
}

bool omq_http_request_set_target(struct omq_http_request *request, const char *target,
                                 struct omq_http_error *error) {
    if (!is_word(target))
        return OMQ_HTTP_FAIL(error, 400, "percent-encode spaces in the URL", "malformed request");
    if (target[0] != '/')
        return OMQ_HTTP_FAIL(error, 400, "use the gateway as a proxy with socks5h://",
                             "this is not an HTTP proxy");
    size_t path_len = strcspn(target, "?");
    request->path = omq_dup(target, path_len);
    struct omq_bytes query = omq_bytes_of(target + path_len + (target[path_len] == '?')), pair;
    while (omq_http_next_item(&query, '&', &pair))
        if (!add_parameter(&request->query, pair, error))
            return false;
    return true;
}

void omq_http_request_add_header(struct omq_http_request *request, const char *name,
                                 const char *value) {
    struct omq_bytes trimmed = omq_text_trim(omq_bytes_of(value));
    omq_http_fields_add(&request->headers, omq_strdup(name), omq_dup(trimmed.data, trimmed.len));
}

/* A header that decides who gets in, or where the body ends, must have only one reading. */
static bool is_unambiguous(const struct omq_http_fields *headers,
                           const struct omq_http_field *header, struct omq_http_error *error) {
    static const char *const single[] = {"Host", "Origin", "Content-Length", "Transfer-Encoding"};
    for (size_t i = 0; i < OMQ_COUNT(single); i++)
        if (strcasecmp(header->name, single[i]) == 0 &&
            omq_http_get(headers, single[i]) != header->value)
            return OMQ_HTTP_FAIL(error, 400, "send one", "the request has two %s headers",
                                 header->name);
    return is_word(header->name) ||
           OMQ_HTTP_FAIL(error, 400, "leave spaces out of a header's name", "malformed request");
}

bool omq_http_request_check_head(struct omq_http_request *request, struct omq_http_error *error) {
    const struct omq_http_fields *headers = &request->headers;
    if (request->head_len > OMQ_HTTP_MAX_HEAD)
        return OMQ_HTTP_FAIL(error, 431, "send long text as the body",
                             "the request line and headers are larger than %s",
                             omq_text_size(OMQ_HTTP_MAX_HEAD).text);
    if (request->folded)
        return OMQ_HTTP_FAIL(error, 400, "keep each header on one line", "malformed request");
    if (!are_few(headers, error))
        return false;
    for (size_t i = 0; i < headers->len; i++)
        if (!is_unambiguous(headers, &headers->items[i], error))
            return false;
    const char *coding = omq_http_get(headers, "Transfer-Encoding");
    const char *length = omq_http_get(headers, "Content-Length");
    if (coding && strcasecmp(coding, "chunked") != 0)
        return OMQ_HTTP_FAIL(error, 501, "send the body plain or chunked",
                             "unknown transfer encoding");
    request->chunked = coding != NULL;
    request->websocket = omq_http_lists(headers, "Connection", "upgrade") &&
                         omq_http_lists(headers, "Upgrade", "websocket");
    return !length || (!coding && omq_text_to_u64(length, &request->content_length)) ||
           OMQ_HTTP_FAIL(error, 400, "send either a length or chunks", "malformed request");
}

bool omq_http_request_fits(const struct omq_http_request *request, uint64_t len,
                           struct omq_http_error *error) {
    return len <= request->max_body ||
           OMQ_HTTP_FAIL(error, 413, "split it into smaller events", "the body is larger than %s",
                         omq_text_size(request->max_body).text);
}

void omq_http_request_free(struct omq_http_request *request) {
    free(request->path);
    omq_http_fields_free(&request->query);
    omq_http_fields_free(&request->headers);
    omq_buf_free(&request->body);
    *request = (struct omq_http_request){0};
}
