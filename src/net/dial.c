#include "net/dial.h"

#include "net/connect.h"
#include "net/onion.h"
#include "net/route.h"
#include "net/timer.h"

#define HEDGES 6 /* the time-out is divided into this many tries of the second attempt */

/* An attempt through Tor can hang for a minute where another circuit would connect at once. So a
 * slow first attempt is raced by a second, which is renewed until one of them connects. */
struct omq_dial {
    struct omq_transport *transport;
    char *address;
    struct omq_connect *first, *hedge;
    struct omq_diag why; /* the first attempt could not start */
    struct omq_timer *timer;
    omq_time interval;
    omq_dialled_fn *done;
    void *ctx;
};

/* One connection, on one circuit; or NULL and the reason. Under Tor, the socket itself goes nowhere
 * but to tor's SOCKS port. */
static struct omq_connect *attempt(struct omq_dial *d, omq_time timeout, omq_connected_fn *done) {
    struct omq_transport *t = d->transport;
    struct omq_hex circuit = omq_transport_circuit(t, NULL);
    struct omq_socks_client socks = {.user = OMQ_SOCKS_USER, .password = circuit.text};
    struct omq_endpoint to;
    if (omq_host_port_parse(&socks.target, d->address, &d->why) != OMQ_OK)
        return NULL;
    if (omq_transport_kind(t) == OMQ_TRANSPORT_TCP) {
        if (omq_endpoint_parse(&to, d->address, NULL) == OMQ_OK && to.address.ss_family != AF_UNIX)
            return omq_connect(omq_transport_base(t), &to, NULL, timeout, done, d);
        omq_diag_cause(&d->why, "the tcp transport reaches only numeric addresses");
        omq_diag_hint(&d->why, "set tor.transport = tor to reach an onion or a name");
        return NULL;
    }

    if (omq_onion_is_host(socks.target.host) && socks.target.port == OMQ_ONION_PORT)
        socks.target.port = OMQ_ONION_LINK_PORT;
    if (!omq_tor_prepare(omq_transport_tor(t), socks.target.host, &to, &d->why))
        return NULL;
    return omq_connect(omq_transport_base(t), &to, &socks, timeout, done, d);
}

static void conclude(struct omq_dial *d, int fd, const struct omq_diag *why) {
    omq_dialled_fn *done = d->done;
    void *ctx = d->ctx;
    omq_dial_cancel(d);
    done(ctx, fd, why);
}

static void on_first(void *ctx, int fd, int error, const struct omq_diag *why) {
    struct omq_dial *d = ctx;
    (void)error;
    d->first = NULL;
    conclude(d, fd, why);
}

static void on_hedge(void *ctx, int fd, int error, const struct omq_diag *why) {
    struct omq_dial *d = ctx;
    (void)error;
    d->hedge = NULL;
    if (fd >= 0)
        conclude(d, fd, why);
}

static void on_timer(void *ctx) {
    struct omq_dial *d = ctx;
    if (!d->first) {
        struct omq_diag why = d->why;
        conclude(d, -1, &why);
        return;
    }
    omq_connect_cancel(d->hedge);
    d->hedge = attempt(d, d->interval, on_hedge);
    omq_timer_after(d->timer, d->interval);
}

struct omq_dial *omq_dial(struct omq_transport *t, const char *address, omq_time timeout,
                          omq_dialled_fn *done, void *ctx) {
    struct omq_dial *d = omq_alloc(1, sizeof *d);
    *d = (struct omq_dial){
        .transport = t,
        .address = omq_strdup(address),
        .timer = omq_timer_new(omq_transport_base(t), on_timer, d),
        .interval = timeout / HEDGES,
        .done = done,
        .ctx = ctx,
    };
    d->first = attempt(d, timeout, on_first);
    if (!d->first)
        omq_timer_after(d->timer, 0);
    else if (omq_transport_kind(t) == OMQ_TRANSPORT_TOR)
        omq_timer_after(d->timer, d->interval);
    return d;
}

void omq_dial_cancel(struct omq_dial *d) {
    if (!d)
        return;
    omq_connect_cancel(d->first);
    omq_connect_cancel(d->hedge);
    omq_timer_free(d->timer);
    free(d->address);
    free(d);
}
