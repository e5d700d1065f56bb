#include "proxy/gateway/page/page.h"

#include <stdlib.h>
#include <string.h>
#include <utlist.h>

#include "net/json.h"
#include "proxy/gateway/event.h"
#include "proxy/gateway/metrics.h"
#include "proxy/gateway/page/files.h"

#define MAX_TYPED (64 * OMQ_KIB)
#define POLICY "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"

/* A publish that waits for the disk, or a watch. */
struct visit {
    struct omq_page *page;
    struct omq_broker *broker;
    struct omq_session *session;
    struct omq_http_call *call;
    bool watching;
    struct visit *prev, *next;
};

struct omq_page {
    struct omq_page_options options;
    struct omq_http_server *server;
    struct visit *visits;
};

static void end_visit(void *ctx) {
    struct visit *v = ctx;
    DL_DELETE(v->page->visits, v);
    omq_session_close(v->session);
    free(v);
}

static void continue_watch(struct visit *v) {
    struct omq_delivery delivery;
    while (omq_http_stream_has_room(v->call) && omq_session_next(v->session, &delivery)) {
        struct omq_buf line = {0};
        if (delivery.message)
            omq_event_put_json(&line, delivery.message, delivery.retain);
        omq_http_stream_write(v->call, omq_buf_view(&line));
        omq_buf_free(&line);
    }
}

static void continue_visit(void *ctx) {
    struct visit *v = ctx;
    if (v->watching) {
        continue_watch(v);
    } else if (omq_session_is_durable(v->session, omq_session_ticket(v->session))) {
        omq_http_reply(v->call, 200, "application/json", omq_bytes_of("{}\n"));
        end_visit(v);
    }
}

static struct omq_bytes parameter(const struct omq_http_request *request, const char *name) {
    const char *value = omq_http_get(&request->query, name);
    return omq_bytes_of(value ? value : "");
}

static enum omq_err act(struct visit *v, const struct omq_http_request *request,
                        struct omq_diag *diag) {
    struct omq_subscription_options watch = {.filter = parameter(request, "filter")};
    struct omq_message message = {
        .topic = parameter(request, "topic"), .payload = omq_buf_view(&request->body), .qos = 2};
    if (!v->broker)
        return OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "", "no such space is joined");
    enum omq_err err =
        omq_session_open(&v->session, v->broker, (struct omq_app){v, continue_visit});
    if (!err)
        err = v->watching ? omq_session_subscribe(v->session, &watch, diag)
                          : omq_session_publish(v->session, &message, diag);
    return err == OMQ_ERR_FULL ? OMQ_FAIL(diag, err, "try again later", "the gateway is full")
                               : err;
}

static void begin_visit(struct omq_page *page, struct omq_http_call *call,
                        const struct omq_http_request *request, bool watching) {
    const char *alias = omq_http_get(&request->query, "space");
    struct omq_http_error error = {0};
    struct visit *v = omq_alloc(1, sizeof *v);
    *v = (struct visit){.page = page, .call = call, .watching = watching};
    v->broker = alias ? page->options.broker_of(page->options.ctx, alias) : NULL;
    DL_APPEND(page->visits, v);
    enum omq_err err = act(v, request, &error.diag);
    if (err) {
        error.status = err == OMQ_ERR_FULL ? 503 : err == OMQ_ERR_DENIED ? 403 : 400;
        omq_http_refuse(call, &error);
        end_visit(v);
        return;
    }
    omq_http_hold(call, (struct omq_http_holder){v, end_visit, continue_visit});
    if (watching)
        omq_http_stream_begin(call, "application/x-ndjson");
    continue_visit(v);
}

static void send_status(struct omq_page *page, struct omq_http_call *call, bool as_metrics) {
    json_t *status = page->options.status(page->options.ctx);
    struct omq_buf text = {0};
    if (as_metrics)
        omq_gateway_metrics(&text, status);
    else
        omq_json_put_line(&text, status);
    omq_http_reply(call, 200, as_metrics ? "text/plain; version=0.0.4" : "application/json",
                   omq_buf_view(&text));
    omq_buf_free(&text);
    json_decref(status);
}

static bool send_file(struct omq_http_call *call, const char *name) {
    static const struct {
        const char *ending, *type;
    } types[] = {
        {".html", "text/html; charset=utf-8"},
        {".css", "text/css; charset=utf-8"},
        {".js", "text/javascript; charset=utf-8"},
        {".svg", "image/svg+xml"},
    };
    const struct omq_page_file *file = omq_page_files;
    while (file->name && strcmp(file->name, name) != 0)
        file++;
    for (size_t i = 0; file->name && i < OMQ_COUNT(types); i++) {
        if (strstr(name, types[i].ending)) {
            omq_http_header(call, "Content-Security-Policy", POLICY);
            omq_http_reply(call, 200, types[i].type, file->content);
            return true;
        }
    }
    return false;
}

static void handle(void *ctx, struct omq_http_call *call, const struct omq_http_request *request) {
    static const struct omq_http_error missing = {
        404,
        {"this is the gateway's SOCKS port, where HTTP gives only the status page",
         "to reach a space, use it as a socks5h:// proxy for http://ALIAS.omq.alt/"}};
    const char *name = request->path + 1;
    bool get = strcmp(request->method, "GET") == 0,
         reads = get || strcmp(request->method, "HEAD") == 0;
    if (strcmp(request->method, "POST") == 0 && strcmp(name, "publish") == 0)
        begin_visit(ctx, call, request, false);
    else if (get && strcmp(name, "watch") == 0)
        begin_visit(ctx, call, request, true);
    else if (reads && strcmp(name, "status.json") == 0)
        send_status(ctx, call, false);
    else if (reads && strcmp(name, "metrics") == 0)
        send_status(ctx, call, true);
    else if (!reads || !send_file(call, *name ? name : "index.html"))
        omq_http_refuse(call, &missing);
}

static size_t max_body(void *ctx) {
    (void)ctx;
    return MAX_TYPED;
}

struct omq_page *omq_page_new(const struct omq_page_options *options) {
    struct omq_page *page = omq_alloc(1, sizeof *page);
    page->options = *options;
    page->server = omq_http_server_new(&(struct omq_http_server_options){
        .config = options->config,
        .passwords = options->passwords,
        .ctx = page,
        .handle = handle,
        .max_body = max_body,
    });
    return page;
}

void omq_page_free(struct omq_page *page) {
    if (page)
        omq_http_server_free(page->server);
    free(page);
}

void omq_page_adopt(struct omq_page *page, struct bufferevent *connection) {
    omq_http_server_adopt(page->server, connection, 0);
}

void omq_page_forget(struct omq_page *page, const struct omq_broker *broker) {
    static const struct omq_http_error removed = {410, {"the space was removed", ""}};
    struct visit *v, *next;
    DL_FOREACH_SAFE(page->visits, v, next) {
        if (v->broker != broker)
            continue;
        if (v->watching)
            omq_http_stream_end(v->call, true);
        else
            omq_http_refuse(v->call, &removed);
        end_visit(v);
    }
}
