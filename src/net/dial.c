#include "net/dial.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "net/onion.h"
#include "net/route.h"
#include "net/socket.h"
#include "net/timer.h"
#include "net/tor/socks.h"

#define HEDGES 6 /* the time-out is divided into this many tries of the second attempt */

/* One connection, on one circuit. */
struct attempt {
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

static void cancel(struct attempt *a) {
    if (!a)
        return;
    if (a->event)
        event_free(a->event);
    if (a->fd >= 0)
        close(a->fd);
    omq_timer_free(a->timer);
    free(a);
}

static void finish(struct attempt *a, bool connected) {
    struct omq_diag why = a->why;
    omq_dialled_fn *done = a->done;
    void *ctx = a->ctx;
    int fd = connected ? a->fd : -1;
    if (connected)
        a->fd = -1;
    cancel(a);
    done(ctx, fd, connected ? NULL : &why);
}

static void on_timer(void *ctx) {
    finish(ctx, false);
}

static void word_error(struct attempt *a, int error) {
    omq_diag_cause(&a->why, "%s%s", a->through_tor ? "tor's SOCKS port: " : "", strerror(error));
}

static void await(struct attempt *a, short what, event_callback_fn then) {
    if (a->event)
        event_free(a->event);
    a->event = event_new(a->base, a->fd, (short)(what | EV_PERSIST), then, a);
    OMQ_ASSERT(a->event);
    event_add(a->event, NULL);
}

/* Messages are short and answered one by one, so the socket always has room. */
static bool send_message(struct attempt *a, struct omq_buf *message) {
    bool sent = message->len == 0 ||
                send(a->fd, message->data, message->len, MSG_NOSIGNAL) == (ssize_t)message->len;
    if (!sent)
        word_error(a, errno);
    omq_buf_free(message);
    return sent;
}

static void on_answer(int fd, short what, void *ctx) {
    struct attempt *a = ctx;
    struct omq_buf next = {0};
    uint8_t bytes[sizeof a->socks.answer];
    (void)what;
    ssize_t got = recv(fd, bytes, omq_socks_client_wanted(&a->socks), 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0)
        word_error(a, got < 0 ? errno : ECONNRESET);
    if (got <= 0 ||
        omq_socks_client_feed(&a->socks, OMQ_BYTES(bytes, (size_t)got), &next, &a->why) != OMQ_OK ||
        !send_message(a, &next))
        finish(a, false);
    else if (a->socks.step == OMQ_SOCKS_CLIENT_DONE)
        finish(a, true);
}

static void on_connected(int fd, short what, void *ctx) {
    struct attempt *a = ctx;
    struct omq_buf greeting = {0};
    (void)what;
    int error = omq_socket_error(fd);
    if (error)
        word_error(a, error);
    if (error || !a->through_tor) {
        finish(a, !error);
        return;
    }
    omq_socks_client_begin(&greeting);
    if (send_message(a, &greeting))
        await(a, EV_READ, on_answer);
    else
        finish(a, false);
}

/* Where the socket itself goes: under Tor, nowhere but tor's SOCKS port. */
static bool first_hop(struct attempt *a, struct omq_transport *t, const char *address,
                      struct omq_endpoint *out) {
    if (omq_host_port_parse(&a->socks.target, address, &a->why) != OMQ_OK)
        return false;
    if (!a->through_tor) {
        if (omq_endpoint_parse(out, address, NULL) == OMQ_OK && out->address.ss_family != AF_UNIX)
            return true;
        omq_diag_cause(&a->why, "the tcp transport reaches only numeric addresses");
        omq_diag_hint(&a->why, "set tor.transport = tor to reach an onion or a name");
        return false;
    }
    struct omq_host_port *target = &a->socks.target;
    if (omq_onion_is_host(target->host) && target->port == OMQ_ONION_PORT)
        target->port = OMQ_ONION_LINK_PORT;
    return omq_tor_prepare(omq_transport_tor(t), target->host, out, &a->why);
}

static struct attempt *attempt(struct omq_transport *t, const char *address, omq_time timeout,
                               omq_dialled_fn *done, void *ctx) {
    struct attempt *a = omq_alloc(1, sizeof *a);
    *a = (struct attempt){
        .base = omq_transport_base(t),
        .fd = -1,
        .timer = omq_timer_new(omq_transport_base(t), on_timer, a),
        .through_tor = omq_transport_kind(t) == OMQ_TRANSPORT_TOR,
        .circuit = omq_transport_circuit(t, NULL),
        .socks = {.user = OMQ_SOCKS_USER, .password = a->circuit.text},
        .done = done,
        .ctx = ctx,
    };
    struct omq_endpoint to;
    if (first_hop(a, t, address, &to)) {
        a->fd = omq_socket_connect(&to);
        if (a->fd < 0)
            word_error(a, errno);
    }
    if (a->fd >= 0) {
        omq_diag_cause(&a->why, "no connection within %s", omq_text_duration(timeout).text);
        await(a, EV_WRITE, on_connected);
    }
    omq_timer_after(a->timer, a->fd >= 0 ? timeout : 0);
    return a;
}

/* An attempt through Tor can hang for a minute where another circuit would connect at once. So a
 * slow first attempt is raced by a second, which is renewed until one of them connects. */
struct omq_dial {
    struct omq_transport *transport;
    char *address;
    struct attempt *first, *hedge;
    struct omq_timer *timer;
    omq_time interval;
    omq_dialled_fn *done;
    void *ctx;
};

static void conclude(struct omq_dial *d, int fd, const struct omq_diag *why) {
    omq_dialled_fn *done = d->done;
    void *ctx = d->ctx;
    omq_dial_cancel(d);
    done(ctx, fd, why);
}

static void on_first(void *ctx, int fd, const struct omq_diag *why) {
    struct omq_dial *d = ctx;
    d->first = NULL;
    conclude(d, fd, why);
}

static void on_hedge(void *ctx, int fd, const struct omq_diag *why) {
    struct omq_dial *d = ctx;
    d->hedge = NULL;
    if (fd >= 0)
        conclude(d, fd, why);
}

static void hedge(void *ctx) {
    struct omq_dial *d = ctx;
    cancel(d->hedge);
    d->hedge = attempt(d->transport, d->address, d->interval, on_hedge, d);
    omq_timer_after(d->timer, d->interval);
}

struct omq_dial *omq_dial(struct omq_transport *t, const char *address, omq_time timeout,
                          omq_dialled_fn *done, void *ctx) {
    struct omq_dial *d = omq_alloc(1, sizeof *d);
    *d = (struct omq_dial){
        .transport = t,
        .address = omq_strdup(address),
        .first = attempt(t, address, timeout, on_first, d),
        .timer = omq_timer_new(omq_transport_base(t), hedge, d),
        .interval = timeout / HEDGES,
        .done = done,
        .ctx = ctx,
    };
    if (omq_transport_kind(t) == OMQ_TRANSPORT_TOR)
        omq_timer_after(d->timer, d->interval);
    return d;
}

void omq_dial_cancel(struct omq_dial *d) {
    if (!d)
        return;
    cancel(d->first);
    cancel(d->hedge);
    omq_timer_free(d->timer);
    free(d->address);
    free(d);
}
