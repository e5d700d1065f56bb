/* The replay attack makes each gateway query the same rounds twice: the entry breaks its link, and
 * welcomes it back with a clock that is behind. If both queries use one counter of one session, the
 * other mixes' vectors cancel, and their XOR shows both rows. */
#include <math.h>

#include "lab/attacks/reads.h"

#define PAGES 4 /* published at each break, so that the subscriber then wants other rows */

/* Long enough for a gateway to dial again, and then to repeat a few rounds. */
static omq_time setback(const struct omq_design *design) {
    return 4 * omq_design_interval(design, 0) + 2 * OMQ_SECOND + 4 * design->links.latency;
}

static void break_links(void *ctx, void *data) {
    struct omq_actor *actor = ctx;
    omq_time next = actor->event_queue->now + 2 * setback(actor->design) + OMQ_TICK_INTERVAL;
    (void)data;
    for (size_t i = 0; i < PAGES; i++)
        actor->publish(actor->ctx, omq_rng_u64(actor->rng), OMQ_PAGE_ROOM);
    /* No gateway puts up with an empty answer. */
    for (size_t g = 0; g < actor->gateways; g++)
        actor->insider.send(actor->insider.ctx,
                            &(struct omq_transit){OMQ_MIX(0), OMQ_GATEWAY(g), true,
                                                  omq_bytes_of(""), OMQ_FRAME_ANSWER});
    if (next < actor->until)
        omq_event_queue_add(actor->event_queue, next, break_links, actor, NULL, 0);
}

static void plan(struct omq_actor *actor) {
    omq_event_queue_add(actor->event_queue, actor->from, break_links, actor, NULL, 0);
}

/* A welcome starts with the entry's clock. The ticks that follow put the gateway right again. */
static void intercept(struct omq_actor *actor, const struct omq_transit *transit,
                      struct omq_fate *fate) {
    struct omq_buf *welcome = actor->state;
    if (transit->type != OMQ_FRAME_WELCOME || actor->event_queue->now <= actor->from)
        return;
    welcome->len = 0;
    omq_buf_put(welcome, transit->packet.data, transit->packet.len);
    omq_store_u64(welcome->data, omq_load_u64(welcome->data) - setback(actor->design));
    fate->replace = omq_buf_view(welcome);
}

static void finish(struct omq_actor *actor) {
    omq_buf_free(actor->state);
}

static bool leaves_one_row(uint64_t digest, size_t row) {
    size_t other;
    return omq_digest_row(&other, digest ^ omq_row_digest(row));
}

static double count_hits(const struct omq_view *view, const struct omq_puzzle *puzzle, size_t g) {
    const struct omq_read_sample *reads =
        OMQ_ITEMS(struct omq_read_sample, view->gateways[g].reads);
    size_t count = OMQ_LENGTH(struct omq_read_sample, view->gateways[g].reads);
    double hits = 0;
    for (const struct omq_read_sample *b = reads; b < reads + count; b++)
        for (const struct omq_read_sample *a = reads; a < b && b->seconds <= puzzle->until; a++)
            hits += a->unit.round == b->unit.round && a->unit.index == b->unit.index &&
                    a->read == b->read && a->known != b->known &&
                    omq_reads_find_row(view, puzzle, b, leaves_one_row, a->known ^ b->known);
    return hits;
}

static void infer(const struct omq_view *view, const struct omq_puzzle *puzzle, double *logs) {
    for (size_t g = 0; g < view->gateway_count; g++)
        logs[g] = count_hits(view, puzzle, g) * log(OMQ_PROOF);
    omq_reads_find_follower(view, puzzle, logs);
}

const struct omq_attack omq_attack_replay = {
    .name = "replay",
    .summary =
        "The entry sets each gateway's clock back, so that it queries the same rounds again, "
        "and compares the two queries.",
    .targets = 1U << OMQ_TARGET_SUBSCRIBER,
    .defaults = "[adversary]\nactive = yes\nmember = yes\nmixes = 1\n",
    .analysis =
        &(const struct omq_analysis){.needs = OMQ_POWER_MEMBER | OMQ_POWER_ACTIVE | OMQ_POWER_ENTRY,
                                     .on_reads = true,
                                     .state_size = sizeof(struct omq_buf),
                                     .plan = plan,
                                     .intercept = intercept,
                                     .finish = finish,
                                     .infer = infer},
};
