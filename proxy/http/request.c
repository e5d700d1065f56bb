#include "proxy/http/request.h"

#include <http_parser.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "proxy/http/coding.h"

struct omq_http_parser {
    http_parser lexer;
    struct omq_http_request request;
    size_t max_body, head_len;
    struct omq_buf target, name, value;
    bool in_value, head_done;
    enum omq_http_progress progress;
    struct omq_http_error *error; /* for the length of one feed */
};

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

static void free_fields(struct omq_http_fields *fields) {
    for (size_t i = 0; i < fields->len; i++) {
        free(fields->items[i].name);
        omq_wipe_free(fields->items[i].value, strlen(fields->items[i].value));
    }
    free(fields->items);
}

/* Takes both strings, either of which is NULL if it could not be decoded. */
static bool add_field(struct omq_http_fields *fields, char *name, char *value,
                      struct omq_http_error *error) {
    if (name && value && fields->len < OMQ_HTTP_MAX_FIELDS) {
        fields->items = omq_realloc(fields->items, fields->len + 1, sizeof *fields->items);
        fields->items[fields->len++] = (struct omq_http_field){name, value};
        return true;
    }
    bool decoded = name && value;
    free(name);
    free(value);
    if (!decoded)
        return OMQ_HTTP_FAIL(error, 400, "send binary data as the body", "the query holds %%00");
    return OMQ_HTTP_FAIL(error, 431, "send fewer", "more than %d headers or query parameters",
                         OMQ_HTTP_MAX_FIELDS);
}

static bool finish_header(struct omq_http_parser *p) {
    if (!p->in_value)
        return true;
    struct omq_bytes value = omq_text_trim(omq_bytes_of(omq_buf_text(&p->value)));
    const char *name = omq_buf_text(&p->name);
    bool guards = strcasecmp(name, "Host") == 0 || strcasecmp(name, "Origin") == 0;
    if (guards && omq_http_get(&p->request.headers, name))
        return OMQ_HTTP_FAIL(p->error, 400, "send one", "the request has two %s headers", name);
    p->in_value = false;
    p->name.len = p->value.len = 0;
    return add_field(&p->request.headers, omq_strdup(name), omq_dup(value.data, value.len),
                     p->error);
}

static bool split_target(struct omq_http_parser *p) {
    const char *target = omq_buf_text(&p->target);
    if (target[0] != '/')
        return OMQ_HTTP_FAIL(p->error, 400, "use the gateway as a proxy with socks5h://",
                             "this is not an HTTP proxy");
    size_t path_len = strcspn(target, "?");
    p->request.path = omq_dup(target, path_len);
    struct omq_bytes query = omq_bytes_of(target + path_len + (target[path_len] == '?')), pair;
    while (omq_http_next_item(&query, '&', &pair)) {
        const uint8_t *equals = memchr(pair.data, '=', pair.len);
        size_t name_len = equals ? (size_t)(equals - pair.data) : pair.len;
        size_t skip = name_len + (equals != NULL);
        if (!add_field(&p->request.query, omq_http_unescape(OMQ_BYTES(pair.data, name_len), true),
                       omq_http_unescape(OMQ_BYTES(pair.data + skip, pair.len - skip), true),
                       p->error))
            return false;
    }
    return true;
}

static bool body_fits(const struct omq_http_parser *p, uint64_t len) {
    return len <= p->max_body ||
           OMQ_HTTP_FAIL(p->error, 413, "split it into smaller events",
                         "the body is larger than %s", omq_text_size(p->max_body).text);
}

static bool finish_head(struct omq_http_parser *p) {
    struct omq_http_request *request = &p->request;
    if (!finish_header(p) || !split_target(p))
        return false;
    if (p->lexer.http_major != 1)
        return OMQ_HTTP_FAIL(p->error, 505, "use HTTP/1.1", "that HTTP version is not spoken here");
    const char *coding = omq_http_get(&request->headers, "Transfer-Encoding");
    if (coding && strcasecmp(coding, "chunked") != 0)
        return OMQ_HTTP_FAIL(p->error, 501, "send the body plain or chunked",
                             "unknown transfer encoding");
    request->method = http_method_str((enum http_method)p->lexer.method);
    request->http_1_0 = p->lexer.http_minor == 0;
    request->keep_alive = !request->http_1_0 && http_should_keep_alive(&p->lexer);
    request->websocket =
        p->lexer.upgrade && omq_http_lists(&request->headers, "Upgrade", "websocket");
    return !(p->lexer.flags & F_CONTENTLENGTH) || body_fits(p, p->lexer.content_length);
}

/* Stops the lexer, whose callbacks return the result of this. */
static int report(struct omq_http_parser *p, enum omq_http_progress progress) {
    p->progress = progress;
    http_parser_pause(&p->lexer, 1);
    return 0;
}

static int on_target(http_parser *lexer, const char *at, size_t len) {
    struct omq_http_parser *p = lexer->data;
    omq_buf_put(&p->target, at, len);
    return 0;
}

/* Trailers come this way too. They are ignored, since the head has been checked by then. */
static int on_name(http_parser *lexer, const char *at, size_t len) {
    struct omq_http_parser *p = lexer->data;
    if (p->head_done)
        return 0;
    if (!finish_header(p))
        return report(p, OMQ_HTTP_REFUSED);
    omq_buf_put(&p->name, at, len);
    return 0;
}

static int on_value(http_parser *lexer, const char *at, size_t len) {
    struct omq_http_parser *p = lexer->data;
    if (!p->head_done) {
        p->in_value = true;
        omq_buf_put(&p->value, at, len);
    }
    return 0;
}

static int on_head(http_parser *lexer) {
    struct omq_http_parser *p = lexer->data;
    p->head_done = true;
    return report(p, finish_head(p) ? OMQ_HTTP_HEAD : OMQ_HTTP_REFUSED);
}

static int on_body(http_parser *lexer, const char *at, size_t len) {
    struct omq_http_parser *p = lexer->data;
    if (!body_fits(p, p->request.body.len + len))
        return report(p, OMQ_HTTP_REFUSED);
    omq_buf_put(&p->request.body, at, len);
    return 0;
}

static int on_end(http_parser *lexer) {
    return report(lexer->data, OMQ_HTTP_DONE);
}

static const http_parser_settings callbacks = {
    .on_url = on_target,
    .on_header_field = on_name,
    .on_header_value = on_value,
    .on_headers_complete = on_head,
    .on_body = on_body,
    .on_message_complete = on_end,
};

struct omq_http_parser *omq_http_parser_new(size_t max_body) {
    struct omq_http_parser *p = omq_alloc(1, sizeof *p);
    http_parser_init(&p->lexer, HTTP_REQUEST);
    p->lexer.data = p;
    p->max_body = max_body;
    return p;
}

void omq_http_parser_free(struct omq_http_parser *p) {
    if (!p)
        return;
    free(p->request.path);
    free_fields(&p->request.query);
    free_fields(&p->request.headers);
    omq_buf_free(&p->request.body);
    omq_buf_free(&p->target);
    omq_buf_free(&p->name);
    omq_buf_free(&p->value);
    free(p);
}

static bool lex(struct omq_http_parser *p, struct omq_bytes *input) {
    size_t len = p->head_done ? input->len : OMQ_MIN(input->len, OMQ_HTTP_MAX_HEAD - p->head_len);
    if (len == 0)
        return OMQ_HTTP_FAIL(p->error, 431, "send long text as the body",
                             "the request line and headers are larger than %s",
                             omq_text_size(OMQ_HTTP_MAX_HEAD).text);
    size_t used = http_parser_execute(&p->lexer, &callbacks, (const char *)input->data, len);
    *input = OMQ_BYTES(input->data + used, input->len - used);
    p->head_len += p->head_done ? 0 : used;
    enum http_errno problem = HTTP_PARSER_ERRNO(&p->lexer);
    if (problem != HPE_OK && problem != HPE_PAUSED)
        return OMQ_HTTP_FAIL(p->error, 400,
                             "use http://, not https://, and percent-encode spaces in the URL",
                             "malformed request: %s", http_errno_description(problem));
    http_parser_pause(&p->lexer, 0);
    return true;
}

enum omq_http_progress omq_http_parser_feed(struct omq_http_parser *p, struct omq_bytes *input,
                                            struct omq_http_error *error) {
    p->error = error;
    p->progress = OMQ_HTTP_MORE;
    while (p->progress == OMQ_HTTP_MORE && input->len > 0)
        if (!lex(p, input))
            return OMQ_HTTP_REFUSED;
    return p->progress;
}

const struct omq_http_request *omq_http_parser_request(const struct omq_http_parser *p) {
    return &p->request;
}
