#include "net/dial.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "net/route.h"
#include "net/socket.h"
#include "net/timer.h"
#include "net/tor/socks.h"

struct omq_dial {
    struct event_base *base;
    int fd;
    struct event *event;
    struct omq_timer *timer;
    bool through_tor;
    struct omq_circuit_name circuit;
    struct omq_socks_client socks;
    struct omq_diag why; /* what the timer will report */
    omq_dialled_fn *done;
    void *ctx;
};

static void finish(struct omq_dial *d, bool connected) {
    struct omq_diag why = d->why;
    omq_dialled_fn *done = d->done;
    void *ctx = d->ctx;
    int fd = connected ? d->fd : -1;
    if (connected)
        d->fd = -1;
    omq_dial_cancel(d);
    done(ctx, fd, connected ? NULL : &why);
}

static void on_timer(void *ctx) {
    finish(ctx, false);
}

static void word_error(struct omq_dial *d, int error) {
    omq_diag_cause(&d->why, "%s%s", d->through_tor ? "tor's SOCKS port: " : "", strerror(error));
}

static void await(struct omq_dial *d, short what, event_callback_fn then) {
    if (d->event)
        event_free(d->event);
    d->event = event_new(d->base, d->fd, (short)(what | EV_PERSIST), then, d);
    OMQ_ASSERT(d->event);
    event_add(d->event, NULL);
}

/* Messages are short and answered one by one, so the socket always has room. */
static bool send_message(struct omq_dial *d, struct omq_buf *message) {
    bool sent = message->len == 0 ||
                send(d->fd, message->data, message->len, MSG_NOSIGNAL) == (ssize_t)message->len;
    if (!sent)
        word_error(d, errno);
    omq_buf_free(message);
    return sent;
}

static void on_answer(int fd, short what, void *ctx) {
    struct omq_dial *d = ctx;
    struct omq_buf next = {0};
    uint8_t bytes[sizeof d->socks.answer];
    (void)what;
    ssize_t got = recv(fd, bytes, omq_socks_client_wanted(&d->socks), 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0)
        word_error(d, got < 0 ? errno : ECONNRESET);
    if (got <= 0 ||
        omq_socks_client_feed(&d->socks, OMQ_BYTES(bytes, (size_t)got), &next, &d->why) != OMQ_OK ||
        !send_message(d, &next))
        finish(d, false);
    else if (d->socks.step == OMQ_SOCKS_CLIENT_DONE)
        finish(d, true);
}

static void on_connected(int fd, short what, void *ctx) {
    struct omq_dial *d = ctx;
    struct omq_buf greeting = {0};
    (void)what;
    int error = omq_socket_error(fd);
    if (error)
        word_error(d, error);
    if (error || !d->through_tor) {
        finish(d, !error);
        return;
    }
    omq_socks_client_begin(&greeting);
    if (send_message(d, &greeting))
        await(d, EV_READ, on_answer);
    else
        finish(d, false);
}

/* Where the socket itself goes: under Tor, nowhere but tor's SOCKS port. */
static bool first_hop(struct omq_dial *d, struct omq_transport *t, const char *address,
                      struct omq_endpoint *out) {
    if (omq_host_port_parse(&d->socks.target, address, &d->why) != OMQ_OK)
        return false;
    if (!d->through_tor) {
        if (omq_endpoint_parse(out, address, NULL) == OMQ_OK && out->address.ss_family != AF_UNIX)
            return true;
        omq_diag_cause(&d->why, "the tcp transport reaches only numeric addresses");
        omq_diag_hint(&d->why, "set tor.transport = tor to reach an onion or a name");
        return false;
    }
    const struct omq_endpoint *socks = omq_tor_socks(omq_transport_tor(t));
    if (socks)
        *out = *socks;
    else
        d->why = *omq_transport_problem(t);
    return socks != NULL;
}

struct omq_dial *omq_dial(struct omq_transport *t, const char *address, omq_time timeout,
                          omq_dialled_fn *done, void *ctx) {
    struct omq_dial *d = omq_alloc(1, sizeof *d);
    *d = (struct omq_dial){
        .base = omq_transport_base(t),
        .fd = -1,
        .timer = omq_timer_new(omq_transport_base(t), on_timer, d),
        .through_tor = omq_transport_kind(t) == OMQ_TRANSPORT_TOR,
        .circuit = omq_transport_circuit(t, NULL),
        .socks = {.user = OMQ_SOCKS_USER, .password = d->circuit.text},
        .done = done,
        .ctx = ctx,
    };
    struct omq_endpoint to;
    if (first_hop(d, t, address, &to)) {
        d->fd = omq_socket_connect(&to);
        if (d->fd < 0)
            word_error(d, errno);
    }
    if (d->fd >= 0) {
        omq_diag_cause(&d->why, "no connection within %s", omq_text_duration(timeout).text);
        await(d, EV_WRITE, on_connected);
    }
    omq_timer_after(d->timer, d->fd >= 0 ? timeout : 0);
    return d;
}

void omq_dial_cancel(struct omq_dial *d) {
    if (!d)
        return;
    if (d->event)
        event_free(d->event);
    if (d->fd >= 0)
        close(d->fd);
    omq_timer_free(d->timer);
    free(d);
}
