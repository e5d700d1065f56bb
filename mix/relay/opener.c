#include "mix/relay/opener.h"

#include <stdlib.h>
#include <string.h>

#include "mixnet/trace/sighting.h"
#include "net/pool.h"
#include "net/timer.h"

/* A millisecond or two of work: enough to pay for waking a thread, too little to delay a round. */
#define BATCH_PACKETS 32
#define BATCH_BYTES (128 * OMQ_KIB)
#define MAX_BATCHES (OMQ_OPENER_MAX_WAITING / BATCH_BYTES)

struct batch {
    struct batch *next_spare;
    size_t count, used;
    struct omq_opened packets[BATCH_PACKETS];
    uint8_t bytes[BATCH_BYTES];
};

struct omq_opener {
    struct omq_pool *pool;
    struct omq_hop_keys *rings[OMQ_POOL_MAX_WORKERS];
    size_t workers;
    struct batch *filling, *spares;
    size_t submitted;
    struct omq_timer *end_of_turn;
    omq_opened_fn *opened; /* NULL once the opener is being freed */
    void *ctx;
};

static void unwrap_batch(void *ctx, size_t worker, void *job) {
    struct omq_hop_keys *ring = ((struct omq_opener *)ctx)->rings[worker];
    struct batch *batch = job;
    uint8_t *bytes = batch->bytes;
    for (size_t i = 0; i < batch->count; i++) {
        struct omq_opened *item = &batch->packets[i];
        item->mark = omq_packet_mark(bytes);
        item->err = omq_hop_keys_unwrap(ring, bytes, item->packet.len, &item->unwrapped);
        bytes += item->packet.len;
    }
}

static void submit(struct omq_opener *opener) {
    omq_pool_submit(opener->pool, opener->filling);
    opener->filling = NULL;
    opener->submitted++;
}

/* While every worker is busy, a batch may as well go on filling. */
static void submit_if_wanted(void *ctx) {
    struct omq_opener *opener = ctx;
    if (opener->filling && opener->submitted < opener->workers)
        submit(opener);
}

static void hand_over(void *ctx, void *job) {
    struct omq_opener *opener = ctx;
    struct batch *batch = job;
    opener->submitted--;
    submit_if_wanted(opener);
    if (opener->opened)
        opener->opened(opener->ctx, batch->packets, batch->count);
    /* Which link each packet came by, and in what order, is just what a mix must forget. */
    omq_wipe(batch->bytes, batch->used);
    omq_wipe(batch->packets, batch->count * sizeof *batch->packets);
    batch->count = batch->used = 0;
    batch->next_spare = opener->spares;
    opener->spares = batch;
}

enum omq_err omq_opener_new(struct omq_opener **out, struct event_base *base, size_t workers,
                            omq_opened_fn *opened, void *ctx, struct omq_diag *diag) {
    struct omq_opener *opener = omq_alloc(1, sizeof *opener);
    *opener = (struct omq_opener){.workers = workers, .opened = opened, .ctx = ctx};
    enum omq_err err =
        omq_pool_new(&opener->pool, base, workers,
                     &(struct omq_pool_handler){opener, unwrap_batch, hand_over}, diag);
    if (err != OMQ_OK) {
        free(opener);
        return err;
    }
    opener->end_of_turn = omq_timer_new(base, submit_if_wanted, opener);
    for (size_t i = 0; i < workers; i++)
        opener->rings[i] = omq_hop_keys_new(&omq_suite_standard);
    *out = opener;
    return OMQ_OK;
}

void omq_opener_free(struct omq_opener *opener) {
    if (!opener)
        return;
    opener->opened = NULL;
    omq_pool_free(opener->pool);
    omq_timer_free(opener->end_of_turn);
    for (size_t i = 0; i < opener->workers; i++)
        omq_hop_keys_free(opener->rings[i]);
    free(opener->filling);
    for (struct batch *next; opener->spares; opener->spares = next) {
        next = opener->spares->next_spare;
        free(opener->spares);
    }
    free(opener);
}

void omq_opener_set_keys(struct omq_opener *opener, const struct omq_packet_keys *keys,
                         struct omq_epochs epochs) {
    omq_pool_settle(opener->pool);
    for (size_t i = 0; i < opener->workers; i++) {
        omq_hop_keys_free(opener->rings[i]);
        opener->rings[i] = omq_hop_keys_new(&omq_suite_standard);
        for (uint32_t epoch = epochs.first; epoch <= epochs.last; epoch++) {
            const uint8_t *secret = omq_packet_keys_at(keys, epoch);
            if (secret)
                omq_hop_keys_add(opener->rings[i], epoch, secret);
        }
    }
}

static struct batch *take_spare(struct omq_opener *opener) {
    struct batch *batch = opener->spares;
    if (!batch)
        return omq_alloc(1, sizeof *batch);
    opener->spares = batch->next_spare;
    return batch;
}

bool omq_opener_add(struct omq_opener *opener, const struct omq_origin *origin,
                    struct omq_bytes packet) {
    struct batch *batch = opener->filling;
    OMQ_ASSERT(packet.len <= OMQ_MAX_PACKET);
    if (batch && (batch->count == BATCH_PACKETS || packet.len > BATCH_BYTES - batch->used))
        submit(opener);
    if (!opener->filling) {
        if (opener->submitted >= MAX_BATCHES)
            return false;
        opener->filling = take_spare(opener);
        omq_timer_after(opener->end_of_turn, 0);
    }
    batch = opener->filling;
    uint8_t *copy = memcpy(batch->bytes + batch->used, packet.data, packet.len);
    batch->packets[batch->count++] =
        (struct omq_opened){.origin = *origin, .packet = {copy, packet.len}};
    batch->used += packet.len;
    return true;
}

bool omq_opener_is_idle(const struct omq_opener *opener) {
    return !opener->filling && opener->submitted == 0;
}
