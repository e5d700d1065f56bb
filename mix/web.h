/* web.h - the small HTTP servers of the directory and of the metrics. */
#ifndef OMQ_MIX_WEB_H
#define OMQ_MIX_WEB_H

#include <event2/http.h>

/* Takes over a listening socket, and bounds the size and the idle time of requests. */
struct evhttp *omq_web_new(struct event_base *base, int fd, size_t max_body);

#endif
