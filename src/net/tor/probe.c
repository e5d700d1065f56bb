#include "net/tor/probe.h"

#include <errno.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>

#include "net/socket.h"
#include "net/timer.h"
#include "net/tor/socks.h"

#define ANSWER_TIMEOUT (30 * OMQ_SECOND)

struct omq_probe {
    struct omq_endpoint_text name;
    struct bufferevent *stream;
    struct omq_timer *timer;
    struct omq_socks_client socks;
    int error; /* why the port could not be reached, or 0 */
    omq_probed_fn *done;
    void *ctx;
};

static void finish(void *ctx) {
    struct omq_probe *p = ctx;
    struct omq_diag why = {0};
    bool is_tor = p->socks.step == OMQ_SOCKS_CLIENT_DONE;
    if (p->error) {
        omq_diag_cause(&why, "cannot reach tor's SOCKS port at %s: %s", p->name.text,
                       strerror(p->error));
        omq_diag_hint(&why, "start tor, or correct tor.socks_port");
    } else if (!is_tor) {
        omq_diag_cause(&why, "the program at %s does not answer as tor's SOCKS port does",
                       p->name.text);
        omq_diag_hint(&why, "set tor.socks_port to a SocksPort of tor's that has neither "
                            "OnionTrafficOnly nor NoDNSRequest");
    }
    omq_probed_fn *done = p->done;
    void *owner = p->ctx;
    omq_probe_cancel(p);
    done(owner, is_tor ? NULL : &why);
}

static void on_readable(struct bufferevent *stream, void *ctx) {
    struct omq_probe *p = ctx;
    struct omq_buf next = {0};
    uint8_t bytes[sizeof p->socks.answer];
    bool over = false;
    size_t got = 0;
    while (!over && (got = bufferevent_read(stream, bytes, omq_socks_client_wanted(&p->socks))))
        over = omq_socks_client_feed(&p->socks, OMQ_BYTES(bytes, got), &next, NULL) != OMQ_OK ||
               p->socks.step == OMQ_SOCKS_CLIENT_DONE;
    if (over)
        finish(p);
    else if (next.len > 0)
        bufferevent_write(stream, next.data, next.len);
    omq_buf_free(&next);
}

static void on_stream_event(struct bufferevent *stream, short what, void *ctx) {
    struct omq_probe *p = ctx;
    (void)stream;
    p->error = what & BEV_EVENT_ERROR ? errno : 0;
    finish(p);
}

struct omq_probe *omq_probe(struct event_base *base, const struct omq_endpoint *socks,
                            omq_probed_fn *done, void *ctx) {
    struct omq_probe *p = omq_alloc(1, sizeof *p);
    *p = (struct omq_probe){
        .name = omq_endpoint_text(socks),
        .timer = omq_timer_new(base, finish, p),
        .socks = {.user = "probe", .password = "probe", .target = {"127.0.0.1"}, .resolve = true},
        .done = done,
        .ctx = ctx,
    };
    int fd = omq_socket_connect(socks);
    p->error = fd < 0 ? errno : 0;
    omq_timer_after(p->timer, fd < 0 ? 0 : ANSWER_TIMEOUT);
    if (fd < 0)
        return p;
    struct omq_buf greeting = {0};
    omq_socks_client_begin(&greeting);
    p->stream = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
    OMQ_ASSERT(p->stream);
    bufferevent_setcb(p->stream, on_readable, NULL, on_stream_event, p);
    bufferevent_enable(p->stream, EV_READ);
    bufferevent_write(p->stream, greeting.data, greeting.len);
    omq_buf_free(&greeting);
    return p;
}

void omq_probe_cancel(struct omq_probe *p) {
    if (!p)
        return;
    if (p->stream)
        bufferevent_free(p->stream);
    omq_timer_free(p->timer);
    free(p);
}
