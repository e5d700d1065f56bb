#include "mix/web.h"

#include "net/listener.h"

#define MAX_HEAD (8 * OMQ_KIB) /* without its line ends */
#define MAX_UNREAD (32 * OMQ_KIB)

struct omq_web {
    struct omq_listener *listener;
    struct omq_http_engine *engine;
    struct omq_http_server *server;
    size_t max_body;
    omq_web_fn *serve;
    void *ctx;
};

/* Anyone may ask, so chunks are refused: libmicrohttpd 0.9.75 spins until the timeout on a chunk
 * size that fills its buffer. */
static void admit(void *ctx, struct omq_http_call *call, struct omq_http_request *request) {
    const struct omq_web *web = ctx;
    request->authorized = true;
    request->max_body = request->chunked ? 0 : web->max_body;
    if (request->head_len > MAX_HEAD + 2 * (request->headers.len + 2))
        omq_http_refuse(call, &(struct omq_http_error){400, {"the request's head is too large"}});
}

static void handle(void *ctx, struct omq_http_call *call, const struct omq_http_request *request) {
    const struct omq_web *web = ctx;
    if (!web->serve(web->ctx, call, request))
        omq_http_refuse(call, &(struct omq_http_error){404, {"no such path"}});
}

static void on_accept(void *server, int fd) {
    omq_http_server_adopt(server, fd, (struct omq_http_peer){0});
}

struct omq_web *omq_web_new(struct event_base *base, int fd, size_t max_body, omq_web_fn *serve,
                            void *ctx) {
    static const omq_time timeout = OMQ_MINUTE;
    static const uint64_t max_connections = 1024;
    struct omq_web *web = omq_alloc(1, sizeof *web);
    *web = (struct omq_web){.max_body = max_body, .serve = serve, .ctx = ctx};
    web->engine = omq_http_engine_new(base);
    web->server = omq_http_server_new(&(struct omq_http_server_options){
        .engine = web->engine,
        .timeout = &timeout,
        .max_connections = &max_connections,
        .evict_oldest = true,
        .idle_timeout = true,
        .max_unread = MAX_UNREAD,
        .ctx = web,
        .admit = admit,
        .handle = handle,
    });
    web->listener = omq_listener_new(base, fd, on_accept, web->server);
    return web;
}

void omq_web_free(struct omq_web *web) {
    omq_listener_free(web->listener);
    omq_http_server_free(web->server);
    omq_http_engine_free(web->engine);
    free(web);
}
