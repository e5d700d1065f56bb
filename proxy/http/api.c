#include "proxy/http/api.h"

#include <stdlib.h>
#include <string.h>

#include "proxy/http/handlers.h"
#include "proxy/http/websocket.h"
#include "proxy/mqtt/server.h"

struct omq_http_api {
    struct omq_http_api_options options;
    struct omq_http_server *server;
    struct omq_websocket *websockets;
};

bool omq_http_open_session(struct omq_session **out, const struct omq_http_api_options *api,
                           struct omq_app app, struct omq_http_error *error) {
    return omq_session_open(out, api->broker, app) == OMQ_OK ||
           OMQ_HTTP_FAIL(error, 503, "try again later", "the space has too many sessions");
}

bool omq_http_accept(enum omq_err err, struct omq_http_error *error) {
    error->status = err == OMQ_ERR_DENIED ? 403 : err == OMQ_ERR_FULL ? 503 : 400;
    return err == OMQ_OK;
}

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

static void route(void *ctx, struct omq_http_call *call, const struct omq_http_request *request) {
    omq_http_api_answer(ctx, call, request);
}

static void route_websocket(void *ctx, struct omq_http_call *call,
                            const struct omq_http_request *request, bool trusted) {
    struct omq_http_api *api = ctx;
    struct bufferevent *stream =
        omq_websocket_accept(&api->websockets, call, request, api->options.config->timeout);
    if (stream)
        omq_mqtt_server_adopt(api->options.mqtt, stream, trusted);
}

static size_t max_body(void *ctx) {
    const struct omq_http_api *api = ctx;
    return omq_broker_max_event(api->options.broker);
}

struct omq_http_api *omq_http_api_new(const struct omq_http_api_options *options) {
    struct omq_http_api *api = omq_alloc(1, sizeof *api);
    api->options = *options;
    api->server = omq_http_server_new(&(struct omq_http_server_options){
        options->config, options->passwords, api, route, route_websocket, max_body});
    return api;
}

void omq_http_api_free(struct omq_http_api *api) {
    if (!api)
        return;
    omq_http_server_free(api->server);
    omq_websocket_close_all(&api->websockets);
    free(api);
}

void omq_http_api_adopt(struct omq_http_api *api, struct bufferevent *bev, unsigned peer) {
    omq_http_server_adopt(api->server, bev, peer);
}
