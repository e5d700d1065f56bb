#include "proxy/network/tap.h"

static const struct omq_network_listener *broker_of(void *ctx) {
    return &((struct omq_tap *)ctx)->broker;
}

static bool next(void *ctx, uint64_t *serial, struct omq_bytes *submission) {
    struct omq_tap *tap = ctx;
    if (!tap->broker.next(tap->broker.ctx, serial, submission)) {
        tap->woken = 0;
        return false;
    }
    omq_observer_event(tap->observer, (struct omq_observation){tap->woken}, *submission);
    return true;
}

static void deliver(void *ctx, struct omq_cursor at, struct omq_bytes event) {
    const struct omq_tap *tap = ctx;
    omq_observer_delivery(tap->observer, (struct omq_observation){0}, event);
    tap->broker.deliver(tap->broker.ctx, at, event);
}

static void committed(void *ctx, uint64_t serial, struct omq_cursor by) {
    broker_of(ctx)->committed(broker_of(ctx)->ctx, serial, by);
}

static void advanced(void *ctx, struct omq_cursor to) {
    broker_of(ctx)->advanced(broker_of(ctx)->ctx, to);
}

static void gap(void *ctx) {
    broker_of(ctx)->gap(broker_of(ctx)->ctx);
}

static void answer(void *ctx, uint64_t lookup, uint64_t position, struct omq_bytes event) {
    broker_of(ctx)->answer(broker_of(ctx)->ctx, lookup, position, event);
}

static void answered(void *ctx, uint64_t lookup, bool complete) {
    broker_of(ctx)->answered(broker_of(ctx)->ctx, lookup, complete);
}

static void resend(void *ctx) {
    broker_of(ctx)->resend(broker_of(ctx)->ctx);
}

struct omq_network_listener omq_tap_listener(struct omq_tap *tap) {
    return (struct omq_network_listener){tap, next,   committed, deliver, advanced,
                                         gap, answer, answered,  resend};
}
