#include "proxy/network/pump.h"

#include <stdlib.h>

#include "base/clock.h"
#include "net/timer.h"
#include "proxy/network/tap.h"

struct omq_pump {
    struct omq_network core;
    struct omq_timer *timer;
    omq_time (*poll)(void *ctx);
    void *ctx;
    bool stirred;        /* the core was called since the last poll began */
    struct omq_tap *tap; /* or NULL */
};

static void on_timer(void *ctx) {
    struct omq_pump *pump = ctx;
    pump->stirred = false;
    omq_time deadline = pump->poll(pump->ctx);
    if (!pump->stirred)
        omq_timer_at(pump->timer, deadline);
}

struct omq_pump *omq_pump_new(struct event_base *base, struct omq_network core,
                              omq_time (*poll)(void *ctx), void *ctx) {
    struct omq_pump *pump = omq_alloc(1, sizeof *pump);
    *pump = (struct omq_pump){core, omq_timer_new(base, on_timer, pump), poll, ctx, false};
    omq_pump_stir(pump);
    return pump;
}

void omq_pump_free(struct omq_pump *pump) {
    if (pump)
        omq_timer_free(pump->timer);
    free(pump);
}

void omq_pump_stir(struct omq_pump *pump) {
    if (!pump->stirred)
        omq_timer_after(pump->timer, 0);
    pump->stirred = true;
}

void omq_pump_tap(struct omq_pump *pump, struct omq_tap *tap) {
    pump->tap = tap;
}

static const struct omq_network *stirred(void *ctx) {
    omq_pump_stir(ctx);
    return &((struct omq_pump *)ctx)->core;
}

static void wake(void *ctx) {
    const struct omq_network *core = stirred(ctx);
    struct omq_tap *tap = ((struct omq_pump *)ctx)->tap;
    if (tap && !tap->woken)
        tap->woken = omq_clock_utc();
    core->wake(core->ctx);
}

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query, omq_time since,
                              omq_time now) {
    const struct omq_network *core = stirred(ctx);
    const struct omq_tap *tap = ((struct omq_pump *)ctx)->tap;
    if (tap)
        omq_observer_query(tap->observer, (struct omq_observation){now}, query);
    return core->subscribe(core->ctx, id, query, since, now);
}

static void unsubscribe(void *ctx, uint64_t id) {
    const struct omq_network *core = stirred(ctx);
    core->unsubscribe(core->ctx, id);
}

static struct omq_cursor head(void *ctx) {
    const struct omq_pump *pump = ctx;
    return pump->core.head(pump->core.ctx);
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_lookup_request *lookup) {
    const struct omq_network *core = stirred(ctx);
    return core->ask(core->ctx, id, lookup);
}

static void forget(void *ctx, uint64_t id) {
    const struct omq_network *core = stirred(ctx);
    core->forget(core->ctx, id);
}

static void set_paused(void *ctx, bool paused) {
    const struct omq_network *core = stirred(ctx);
    core->pause(core->ctx, paused);
}

static size_t max_event(void *ctx) {
    const struct omq_pump *pump = ctx;
    return pump->core.max_event(pump->core.ctx);
}

static void rewind_to(void *ctx, struct omq_cursor to, omq_time since, omq_time now) {
    const struct omq_network *core = stirred(ctx);
    core->rewind(core->ctx, to, since, now);
}

struct omq_network omq_pump_network(struct omq_pump *pump) {
    return (struct omq_network){pump, wake,   subscribe,  unsubscribe, head,
                                ask,  forget, set_paused, max_event,   rewind_to};
}
