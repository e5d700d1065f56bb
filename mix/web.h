/* web.h - the small HTTP servers of the directory and of the metrics. */
#ifndef OMQ_MIX_WEB_H
#define OMQ_MIX_WEB_H

#include <event2/http.h>

struct omq_web;

/* Takes over a listening socket, and bounds the connections and their requests. */
struct omq_web *omq_web_new(struct event_base *base, int fd, size_t max_body);
void omq_web_free(struct omq_web *web);
/* `serve` must answer before it returns. */
void omq_web_route(struct omq_web *web, const char *path,
                   void (*serve)(struct evhttp_request *request, void *ctx), void *ctx);

#endif
