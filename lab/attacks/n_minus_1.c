/* The n-1 attack blocks a mix, and lets the packets that it holds through one at a time. */
#include "lab/attacks/flow.h"
#include "mixnet/mix/hop.h"

/* Enough of the attacker's own packets to push out all that a mix holds, or nearly all of a pool.
 */
static void flush(void *ctx, void *data) {
    struct omq_actor *actor = ctx;
    const struct omq_design *design = actor->design;
    (void)data;
    actor->stuff(actor->ctx,
                 design->batch + (design->kind == OMQ_DESIGN_POOL ? 6 * design->pool : 0));
}

/* Holds what was sent while the event was due, and gives each packet an empty mix. */
static void trickle(struct omq_actor *actor, struct omq_fate *fate) {
    const struct omq_design *design = actor->design;
    bool batches = design->kind == OMQ_DESIGN_THRESHOLD || design->kind == OMQ_DESIGN_POOL;
    omq_time now = actor->event_queue->now, crossing = 2 * design->links.latency + OMQ_MS;
    omq_time turn =
        crossing +
        (batches || design->kind == OMQ_DESIGN_TOR ? crossing : 6 * design->params.delay);
    fate->drop = now > actor->from + omq_params_period(&design->params);
    if (fate->drop)
        return;
    omq_time release = actor->from + omq_params_period(&design->params) + ++actor->count * turn;
    fate->delay = release - now;
    if (batches)
        omq_event_queue_add(actor->event_queue, release - OMQ_MS, flush, actor, NULL, 0);
    if (batches)
        omq_event_queue_add(actor->event_queue, release + crossing, flush, actor, NULL, 0);
}

/* Under steady a mix refuses packets that are too late, so one round can be spread over only a few
 * batches. But a gateway that gets no reply sends again, a fixed time later. So the attacker sorts
 * the links by one digit of their number each time, and drops every other publish. */
static void sort_by_digit(const struct omq_actor *actor, size_t gateway, struct omq_fate *fate) {
    const struct omq_params *params = &actor->design->params;
    omq_time period = omq_params_period(params);
    uint64_t round = (actor->event_queue->now - actor->from) / period;
    uint64_t lag =
        (omq_params_round_trip(params) / omq_params_period(params)) - params->lead / period;
    uint64_t base = OMQ_MAX(2, OMQ_MIN(lag, 0 / period));
    fate->drop = round % lag != 1 % lag;
    for (uint64_t attempt = round / lag; attempt > 0 && gateway > 0; attempt--)
        gateway /= base;
    if (gateway % base > 0)
        fate->delay = gateway % base * period + omq_time_since(params->delay, period);
}

static void meddle(struct omq_actor *actor, const struct omq_transit *transit,
                   struct omq_fate *fate) {
    bool small = transit->packet.len == OMQ_SMALL_PACKET;
    if (transit->reply)
        fate->drop = small;
    else if (!small && actor->design->kind == OMQ_DESIGN_STEADY)
        sort_by_digit(actor, transit->from.index, fate);
    else if (!small)
        trickle(actor, fate);
}

const struct omq_attack omq_attack_n_minus_1 = {
    .name = "n-1",
    .summary = "An active attacker blocks the honest mix, and lets the packets that it holds "
               "through one at a time.",
    .targets = 1U << OMQ_TARGET_PUBLISHER,
    .defaults = "[scenario]\ntarget = publisher\nduration = 1min\n[adversary]\nactive = yes\n",
    .analysis = &(const struct omq_analysis){.needs = OMQ_POWER_MATCHER | OMQ_POWER_ACTIVE |
                                                      OMQ_POWER_GLOBAL,
                                             .meddle = meddle,
                                             .infer = omq_flow_find_publisher},
};
