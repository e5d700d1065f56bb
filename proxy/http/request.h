/* request.h - HTTP/1.x requests, parsed as their bytes arrive. No I/O. */
#ifndef OMQ_PROXY_HTTP_REQUEST_H
#define OMQ_PROXY_HTTP_REQUEST_H

#include "base/buf.h"

#define OMQ_HTTP_MAX_HEAD (32 * OMQ_KIB) /* the request line and the headers */
#define OMQ_HTTP_MAX_FIELDS 128          /* headers, and query parameters */

struct omq_http_field {
    char *name, *value;
};

struct omq_http_fields {
    struct omq_http_field *items;
    size_t len;
};

/* No string holds a zero byte, but any may be invalid UTF-8. */
struct omq_http_request {
    const char *method;
    char *path;                     /* starts with a slash; still percent-encoded */
    struct omq_http_fields query;   /* decoded */
    struct omq_http_fields headers; /* values are trimmed */
    struct omq_buf body;
    bool http_1_0, keep_alive, websocket;
};

/* The value of the first field of that name in any letter case, or NULL. */
const char *omq_http_get(const struct omq_http_fields *fields, const char *name);
/* True if a field of that name lists `token` among its comma-separated values. */
bool omq_http_lists(const struct omq_http_fields *fields, const char *name, const char *token);

/* Why a request is refused. */
struct omq_http_error {
    int status;
    struct omq_diag diag;
};
/* Words a refusal and evaluates to false. */
#define OMQ_HTTP_FAIL(error, code, hint, ...)                                                      \
    ((error)->status = (code), OMQ_FAIL(&(error)->diag, false, hint, __VA_ARGS__))

enum omq_http_progress {
    OMQ_HTTP_MORE,    /* the input is used up */
    OMQ_HTTP_HEAD,    /* all but the body is known; feed on */
    OMQ_HTTP_DONE,    /* the request is whole; feed no more */
    OMQ_HTTP_REFUSED, /* feed no more */
};

/* Reads one request. */
struct omq_http_parser;

struct omq_http_parser *omq_http_parser_new(size_t max_body) OMQ_NONNULL;
void omq_http_parser_free(struct omq_http_parser *p); /* accepts NULL */
/* Takes bytes from the front of `input`, up to the next point of progress. */
enum omq_http_progress omq_http_parser_feed(struct omq_http_parser *p, struct omq_bytes *input,
                                            struct omq_http_error *error);
/* Lasts until the parser is freed. Before OMQ_HTTP_HEAD only its body, which is empty, is valid. */
const struct omq_http_request *omq_http_parser_request(const struct omq_http_parser *p);

#endif
