/* draft.h - the message that a publish request asks for. No I/O.
 * It is built from named parameters alone: no other header is ever copied into it. */
#ifndef OMQ_PROXY_HTTP_DRAFT_H
#define OMQ_PROXY_HTTP_DRAFT_H

#include "proxy/http/request.h"
#include "space/message.h"

struct omq_http_draft {
    struct omq_message message; /* points into the rest, and into the request */
    char *topic;
    struct omq_buf payload, properties;
};

/* Fills a zeroed draft from a POST or PUT. Free it whatever the result. */
bool omq_http_draft_read(struct omq_http_draft *draft, const struct omq_http_request *request,
                         struct omq_http_error *error);
void omq_http_draft_free(struct omq_http_draft *draft);

#endif
