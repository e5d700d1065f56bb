#include "proxy/http/api.h"

#include "proxy/http/guard.h"
#include "proxy/http/handlers.h"
#include "proxy/http/websocket.h"
#include "proxy/mqtt/server.h"

struct omq_http_api {
    struct omq_http_api_options options;
    struct omq_http_server *server;
    struct omq_websocket *websockets;
};

/* No GET has an effect, unlike ntfy's /TOPIC/publish: a web page can send one without an Origin. */
void omq_http_api_answer(const struct omq_http_api *api, struct omq_http_call *call,
                         const struct omq_http_request *request) {
    const char *method = request->method;
    if (strcmp(method, "POST") == 0 || strcmp(method, "PUT") == 0) {
        omq_http_publish(&api->options, call, request);
    } else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
        omq_http_header(call, "Allow", "GET, HEAD, POST, PUT");
        omq_http_refuse(call,
                        &(struct omq_http_error){
                            405, {"unsupported method", "POST publishes and GET subscribes"}});
    } else if (strcmp(request->path, "/v1/health") == 0) {
        omq_http_reply(call, 200, "application/json", omq_bytes_of("{\"healthy\":true}\n"));
    } else {
        omq_http_subscribe(&api->options, call, request);
    }
}

static void admit(void *ctx, struct omq_http_call *call, struct omq_http_request *request) {
    const struct omq_http_api *api = ctx;
    request->max_body = omq_broker_max_event(api->options.broker);
    omq_http_guard(api->options.config, api->options.passwords, true, call, request);
}

static void handle(void *ctx, struct omq_http_call *call, const struct omq_http_request *request) {
    struct omq_http_api *api = ctx;
    if (!request->websocket) {
        omq_http_api_answer(api, call, request);
        return;
    }
    struct bufferevent *stream = omq_websocket_accept(&api->websockets, api->options.base, call,
                                                      request, api->options.config->timeout);
    if (stream)
        omq_mqtt_server_adopt(api->options.mqtt, stream, request->authorized);
}

struct omq_http_api *omq_http_api_new(const struct omq_http_api_options *options) {
    struct omq_http_api *api = omq_alloc(1, sizeof *api);
    api->options = *options;
    api->server = omq_http_server_new(&(struct omq_http_server_options){
        .engine = options->engine,
        .timeout = &options->config->timeout,
        .max_connections = &options->config->max_connections,
        .ctx = api,
        .admit = admit,
        .handle = handle,
    });
    return api;
}

void omq_http_api_free(struct omq_http_api *api) {
    if (!api)
        return;
    omq_http_server_free(api->server);
    omq_websocket_close_all(&api->websockets);
    free(api);
}

struct omq_http_server *omq_http_api_server(const struct omq_http_api *api) {
    return api->server;
}
