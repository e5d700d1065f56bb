#include "mix/relay/unwrap_pool.h"

#include <stdlib.h>
#include <string.h>

#include "mixnet/trace/observation.h"
#include "net/pool.h"
#include "net/timer.h"

/* A millisecond or two of work: enough to pay for waking a thread, too little to delay a round. */
#define BATCH_PACKETS 32
#define BATCH_BYTES (128 * OMQ_KIB)
#define MAX_BATCHES (OMQ_UNWRAP_POOL_MAX_WAITING / BATCH_BYTES)

struct batch {
    struct batch *next_spare;
    size_t count, used;
    struct omq_opened packets[BATCH_PACKETS];
    uint8_t bytes[BATCH_BYTES];
};

struct omq_unwrap_pool {
    struct omq_pool *pool;
    struct omq_hop_keys *rings[OMQ_POOL_MAX_WORKERS];
    size_t workers;
    struct batch *filling, *spares;
    size_t submitted;
    struct omq_timer *end_of_turn;
    omq_opened_fn *opened; /* NULL once the unwrap pool is being freed */
    void *ctx;
};

static void unwrap_batch(void *ctx, size_t worker, void *job) {
    struct omq_hop_keys *ring = ((struct omq_unwrap_pool *)ctx)->rings[worker];
    struct batch *batch = job;
    uint8_t *bytes = batch->bytes;
    for (size_t i = 0; i < batch->count; i++) {
        struct omq_opened *item = &batch->packets[i];
        item->mark = omq_packet_mark(bytes);
        item->err = omq_hop_keys_unwrap(ring, bytes, item->packet.len, &item->unwrapped);
        bytes += item->packet.len;
    }
}

static void submit(struct omq_unwrap_pool *unwrap_pool) {
    omq_pool_submit(unwrap_pool->pool, unwrap_pool->filling);
    unwrap_pool->filling = NULL;
    unwrap_pool->submitted++;
}

/* While every worker is busy, a batch may as well go on filling. */
static void submit_if_wanted(void *ctx) {
    struct omq_unwrap_pool *unwrap_pool = ctx;
    if (unwrap_pool->filling && unwrap_pool->submitted < unwrap_pool->workers)
        submit(unwrap_pool);
}

static void hand_over(void *ctx, void *job) {
    struct omq_unwrap_pool *unwrap_pool = ctx;
    struct batch *batch = job;
    unwrap_pool->submitted--;
    submit_if_wanted(unwrap_pool);
    if (unwrap_pool->opened)
        unwrap_pool->opened(unwrap_pool->ctx, batch->packets, batch->count);
    /* Which link each packet came by, and in what order, is just what a mix must forget. */
    omq_wipe(batch->bytes, batch->used);
    omq_wipe(batch->packets, batch->count * sizeof *batch->packets);
    batch->count = batch->used = 0;
    batch->next_spare = unwrap_pool->spares;
    unwrap_pool->spares = batch;
}

enum omq_err omq_unwrap_pool_new(struct omq_unwrap_pool **out, struct event_base *base,
                                 size_t workers, omq_opened_fn *opened, void *ctx,
                                 struct omq_diag *diag) {
    struct omq_unwrap_pool *unwrap_pool = omq_alloc(1, sizeof *unwrap_pool);
    *unwrap_pool = (struct omq_unwrap_pool){.workers = workers, .opened = opened, .ctx = ctx};
    enum omq_err err =
        omq_pool_new(&unwrap_pool->pool, base, workers,
                     &(struct omq_pool_handler){unwrap_pool, unwrap_batch, hand_over}, diag);
    if (err != OMQ_OK) {
        free(unwrap_pool);
        return err;
    }
    unwrap_pool->end_of_turn = omq_timer_new(base, submit_if_wanted, unwrap_pool);
    for (size_t i = 0; i < workers; i++)
        unwrap_pool->rings[i] = omq_hop_keys_new(&omq_suite_standard);
    *out = unwrap_pool;
    return OMQ_OK;
}

void omq_unwrap_pool_free(struct omq_unwrap_pool *unwrap_pool) {
    if (!unwrap_pool)
        return;
    unwrap_pool->opened = NULL;
    omq_pool_free(unwrap_pool->pool);
    omq_timer_free(unwrap_pool->end_of_turn);
    for (size_t i = 0; i < unwrap_pool->workers; i++)
        omq_hop_keys_free(unwrap_pool->rings[i]);
    free(unwrap_pool->filling);
    for (struct batch *next; unwrap_pool->spares; unwrap_pool->spares = next) {
        next = unwrap_pool->spares->next_spare;
        free(unwrap_pool->spares);
    }
    free(unwrap_pool);
}

void omq_unwrap_pool_set_keys(struct omq_unwrap_pool *unwrap_pool,
                              const struct omq_packet_keys *keys, struct omq_epochs epochs) {
    omq_pool_settle(unwrap_pool->pool);
    for (size_t i = 0; i < unwrap_pool->workers; i++) {
        omq_hop_keys_free(unwrap_pool->rings[i]);
        unwrap_pool->rings[i] = omq_hop_keys_new(&omq_suite_standard);
        for (uint32_t epoch = epochs.first; epoch <= epochs.last; epoch++) {
            const uint8_t *secret = omq_packet_keys_at(keys, epoch);
            if (secret)
                omq_hop_keys_add(unwrap_pool->rings[i], epoch, secret);
        }
    }
}

static struct batch *take_spare(struct omq_unwrap_pool *unwrap_pool) {
    struct batch *batch = unwrap_pool->spares;
    if (!batch)
        return omq_alloc(1, sizeof *batch);
    unwrap_pool->spares = batch->next_spare;
    return batch;
}

bool omq_unwrap_pool_add(struct omq_unwrap_pool *unwrap_pool, const struct omq_origin *origin,
                         struct omq_bytes packet) {
    struct batch *batch = unwrap_pool->filling;
    OMQ_ASSERT(packet.len <= OMQ_MAX_PACKET);
    if (batch && (batch->count == BATCH_PACKETS || packet.len > BATCH_BYTES - batch->used))
        submit(unwrap_pool);
    if (!unwrap_pool->filling) {
        if (unwrap_pool->submitted >= MAX_BATCHES)
            return false;
        unwrap_pool->filling = take_spare(unwrap_pool);
        omq_timer_after(unwrap_pool->end_of_turn, 0);
    }
    batch = unwrap_pool->filling;
    uint8_t *copy = memcpy(batch->bytes + batch->used, packet.data, packet.len);
    batch->packets[batch->count++] =
        (struct omq_opened){.origin = *origin, .packet = {copy, packet.len}};
    batch->used += packet.len;
    return true;
}

bool omq_unwrap_pool_is_idle(const struct omq_unwrap_pool *unwrap_pool) {
    return !unwrap_pool->filling && unwrap_pool->submitted == 0;
}
