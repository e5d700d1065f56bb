#include "mixnet/mix/mix.h"

#include "base/heap.h"

struct queued {
    omq_time at;
    struct omq_route route;
    size_t len;
    uint8_t packet[];
};

struct omq_mix {
    struct omq_hop hop;
    size_t max_queued;
    struct omq_heap queue;
    struct queued *lent; /* what the last poll gave out */
    omq_time now;        /* of the last call */
    struct omq_mix_stats stats;
};

struct omq_mix *omq_mix_new(const struct omq_hop *hop, size_t max_queued) {
    struct omq_mix *mix = omq_alloc(1, sizeof *mix);
    mix->hop = *hop;
    mix->max_queued = max_queued;
    return mix;
}

void omq_mix_free(struct omq_mix *mix) {
    if (!mix)
        return;
    while (mix->queue.len > 0)
        free(omq_heap_pop(&mix->queue, OMQ_NEVER));
    omq_heap_free(&mix->queue);
    free(mix->lent);
    free(mix);
}

void omq_mix_set_params(struct omq_mix *mix, const struct omq_params *params) {
    mix->hop.params = *params;
}

static void drop(struct omq_mix *mix, struct queued *item) {
    mix->stats.queued_bytes -= item->len;
    mix->stats.refused++;
    free(item);
}

static void drop_beyond(struct omq_mix *mix, omq_time latest) {
    struct omq_heap kept = {0};
    for (struct queued *item; (item = omq_heap_pop(&mix->queue, OMQ_NEVER));) {
        if (item->at > latest)
            drop(mix, item);
        else
            omq_heap_push(&kept, item->at, omq_rng_u64(mix->hop.rng), item);
    }
    omq_heap_free(&mix->queue);
    mix->queue = kept;
}

/* After a long step of the clock, what is queued would leave with no crowd around it: all at once
 * after a step forward, or hours later after a step back. Its senders send it again. */
static void set_time(struct omq_mix *mix, omq_time now) {
    omq_time margin = OMQ_HOP_MAX_LATE + omq_params_period(&mix->hop.params);
    if (now + OMQ_HOP_MAX_LATE < mix->now)
        drop_beyond(mix, now + omq_params_max_wait(&mix->hop.params) + margin);
    while (omq_time_since(now, omq_heap_next(&mix->queue)) > margin)
        drop(mix, omq_heap_pop(&mix->queue, now));
    mix->now = now;
}

enum omq_err omq_mix_accept(struct omq_mix *mix, const struct omq_unwrapped *unwrapped,
                            struct omq_bytes packet, omq_time now) {
    struct omq_release release;
    set_time(mix, now);
    enum omq_err err = omq_hop_admit(&mix->hop, unwrapped, packet.len, now, &release);
    if (!err && unwrapped->route.command == OMQ_ROUTE_ANSWER)
        err = OMQ_ERR_DENIED;
    if (!err && mix->stats.queued_bytes + packet.len > mix->max_queued)
        err = OMQ_ERR_FULL;
    if (err) {
        mix->stats.refused++;
        return err;
    }
    struct queued *item = omq_realloc(NULL, 1, sizeof *item + packet.len);
    item->at = release.at;
    item->route = unwrapped->route;
    item->len = packet.len;
    memcpy(item->packet, packet.data, packet.len);
    omq_heap_push(&mix->queue, release.at, omq_rng_u64(mix->hop.rng), item);
    mix->stats.queued_bytes += packet.len;
    mix->stats.late += release.late;
    return OMQ_OK;
}

bool omq_mix_poll(struct omq_mix *mix, struct omq_outgoing *out, omq_time now) {
    set_time(mix, now);
    free(mix->lent);
    mix->lent = omq_heap_pop(&mix->queue, now);
    if (!mix->lent)
        return false;
    out->command = mix->lent->route.command;
    memcpy(out->next, mix->lent->route.next, OMQ_ID_LEN);
    out->packet = OMQ_BYTES(mix->lent->packet, mix->lent->len);
    mix->stats.queued_bytes -= mix->lent->len;
    mix->stats.released++;
    return true;
}

omq_time omq_mix_deadline(const struct omq_mix *mix) {
    return omq_heap_next(&mix->queue);
}

struct omq_mix_stats omq_mix_stats(const struct omq_mix *mix) {
    return mix->stats;
}
