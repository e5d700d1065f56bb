/* web.h - an HTTP listener with the limits of the directory and of the metrics. */
#pragma once

#include "net/http/server.h"

struct omq_web;

/* Must answer before it returns; or else return false, for a path that it does not know. */
typedef bool omq_web_fn(void *ctx, struct omq_http_call *call,
                        const struct omq_http_request *request);

/* Takes over a listening socket. */
struct omq_web *omq_web_new(struct event_base *base, int fd, size_t max_body, omq_web_fn *serve,
                            void *ctx);
void omq_web_free(struct omq_web *web);
