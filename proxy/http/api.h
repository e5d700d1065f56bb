/* api.h - one space over HTTP: ntfy's publish and subscribe API, and MQTT over WebSocket. */
#ifndef OMQ_PROXY_HTTP_API_H
#define OMQ_PROXY_HTTP_API_H

#include "proxy/http/server.h"

struct event_base;
struct omq_broker;
struct omq_mqtt_server;

/* All are borrowed, and must outlive the API. */
struct omq_http_api_options {
    struct event_base *base;
    const struct omq_http_config *config;
    struct omq_passwords *passwords; /* may be NULL */
    struct omq_broker *broker;
    struct omq_mqtt_server *mqtt; /* takes the connections that upgrade to WebSocket */
};

struct omq_http_api;

struct omq_http_api *omq_http_api_new(const struct omq_http_api_options *options);
void omq_http_api_free(struct omq_http_api *api); /* closes its connections; accepts NULL */

/* As omq_http_server_adopt. */
void omq_http_api_adopt(struct omq_http_api *api, struct bufferevent *bev, unsigned peer);
/* Answers a request that another server took. A call that it holds needs the broker. */
void omq_http_api_answer(const struct omq_http_api *api, struct omq_http_call *call,
                         const struct omq_http_request *request);

#endif
