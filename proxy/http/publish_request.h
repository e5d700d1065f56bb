/* publish_request.h - the message that a publish request asks for. No I/O.
 * It is built from named parameters alone: no other header is ever copied into it. */
#pragma once

#include "net/http/request.h"
#include "space/message.h"

struct omq_publish_request {
    struct omq_message message; /* points into the rest, and into the request */
    char *topic;
    struct omq_buf payload, properties;
};

/* Fills a zeroed publish request from a POST or PUT. Free it whatever the result. */
bool omq_publish_request_read(struct omq_publish_request *publish,
                              const struct omq_http_request *request, struct omq_http_error *error);
void omq_publish_request_free(struct omq_publish_request *publish);
