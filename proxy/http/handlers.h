/* handlers.h - what api.c routes requests to. Each handler answers its call, or holds it. */
#ifndef OMQ_PROXY_HTTP_HANDLERS_H
#define OMQ_PROXY_HTTP_HANDLERS_H

#include "broker/broker.h"
#include "proxy/http/api.h"

void omq_http_publish(const struct omq_http_api_options *api, struct omq_http_call *call,
                      const struct omq_http_request *request);
void omq_http_subscribe(const struct omq_http_api_options *api, struct omq_http_call *call,
                        const struct omq_http_request *request);

/* Opens a session for one request. */
bool omq_http_open_session(struct omq_session **out, const struct omq_http_api_options *api,
                           struct omq_app app, struct omq_http_error *error);
/* True for OMQ_OK; otherwise sets the status that suits an error which the broker has worded. */
bool omq_http_accept(enum omq_err err, struct omq_http_error *error);

#endif
