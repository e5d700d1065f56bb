/* The half of server.h that writes answers. */
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <http_parser.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "proxy/http/call.h"

#define MAX_UNSENT (64 * OMQ_KIB)

void omq_http_header(struct omq_http_call *call, const char *name, const char *value) {
    OMQ_ASSERT(!strpbrk(value, "\r\n"));
    omq_buf_printf(&call->headers, "%s: %s\r\n", name, value);
}

void omq_http_hold(struct omq_http_call *call, struct omq_http_holder holder) {
    call->holder = holder;
}

static void send_head(struct omq_http_call *call, int status) {
    evbuffer_add_printf(bufferevent_get_output(call->bev), "HTTP/1.1 %d %s\r\n%s\r\n", status,
                        http_status_str((enum http_status)status), omq_buf_text(&call->headers));
}

static void describe_body(struct omq_http_call *call, const char *type) {
    omq_http_header(call, "Content-Type", type);
    omq_http_header(call, "Cache-Control", "no-store");
    omq_http_header(call, "X-Content-Type-Options", "nosniff");
    omq_http_header(call, "X-Frame-Options", "DENY");
    omq_http_header(call, "Cross-Origin-Resource-Policy", "same-origin");
    if (!call->keep_alive)
        omq_http_header(call, "Connection", "close");
}

void omq_http_reply(struct omq_http_call *call, int status, const char *type,
                    struct omq_bytes body) {
    describe_body(call, type);
    omq_buf_printf(&call->headers, "Content-Length: %zu\r\n", body.len);
    send_head(call, status);
    if (!call->head_only && body.len > 0)
        bufferevent_write(call->bev, body.data, body.len);
    omq_http_call_finish(call);
}

void omq_http_refuse(struct omq_http_call *call, const struct omq_http_error *error) {
    const struct omq_diag *diag = &error->diag;
    char *text = omq_format("%s%s%s", diag->cause, diag->hint[0] ? "; " : "", diag->hint);
    if (!omq_text_is_utf8(omq_bytes_of(text))) /* it may quote input, or be cut in a character */
        for (char *c = text; *c; c++)
            *c = (char)((uint8_t)*c < 0x80 ? *c : '?');
    json_t *object = json_pack("{sisiss}", "code", error->status * 100 + 1, "http", error->status,
                               "error", text);
    char *json = json_dumps(object, JSON_COMPACT);
    OMQ_ASSERT(json);
    char *line = omq_format("%s\n", json);
    if (error->status == 401)
        omq_http_header(call, "WWW-Authenticate", "Basic realm=\"onionmq\", charset=\"UTF-8\"");
    omq_http_reply(call, error->status, "application/json", omq_bytes_of(line));
    free(line);
    free(json);
    json_decref(object);
    free(text);
}

struct bufferevent *omq_http_upgrade(struct omq_http_call *call) {
    omq_http_header(call, "Connection", "Upgrade");
    send_head(call, 101);
    return omq_http_call_detach(call);
}

void omq_http_stream_begin(struct omq_http_call *call, const char *type) {
    call->stage = OMQ_HTTP_STREAMING;
    call->keep_alive = false;
    describe_body(call, type);
    if (call->chunked)
        omq_http_header(call, "Transfer-Encoding", "chunked");
    send_head(call, 200);
}

void omq_http_stream_write(struct omq_http_call *call, struct omq_bytes bytes) {
    struct evbuffer *output = bufferevent_get_output(call->bev);
    if (bytes.len == 0 || call->head_only)
        return;
    if (call->chunked)
        evbuffer_add_printf(output, "%zx\r\n", bytes.len);
    evbuffer_add(output, bytes.data, bytes.len);
    if (call->chunked)
        evbuffer_add(output, "\r\n", 2);
}

size_t omq_http_stream_backlog(const struct omq_http_call *call) {
    return evbuffer_get_length(bufferevent_get_output(call->bev));
}

bool omq_http_stream_has_room(const struct omq_http_call *call) {
    return omq_http_stream_backlog(call) < MAX_UNSENT;
}

void omq_http_stream_end(struct omq_http_call *call, bool complete) {
    if (complete && call->chunked && !call->head_only)
        bufferevent_write(call->bev, "0\r\n\r\n", 5);
    omq_http_call_finish(call);
}
