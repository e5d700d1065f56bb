/* handlers.h - what api.c routes requests to. Each handler answers its call, or holds it. */
#pragma once

#include "proxy/http/api.h"

void omq_http_publish(const struct omq_http_api_options *api, struct omq_http_call *call,
                      const struct omq_http_request *request);
void omq_http_subscribe(const struct omq_http_api_options *api, struct omq_http_call *call,
                        const struct omq_http_request *request);
