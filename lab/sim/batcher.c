#include "lab/sim/batcher.h"

static size_t waiting_count(const struct omq_batcher *b) {
    return b->waiting.len / sizeof(void *);
}

void omq_batcher_add(struct omq_batcher *b, void *item, omq_time now) {
    if (b->batch == 0) {
        omq_heap_push(&b->leaving, now + omq_rng_exponential(b->rng, b->delay), 0, item);
        return;
    }
    omq_buf_put(&b->waiting, &item, sizeof item);
    if (waiting_count(b) < b->batch + b->pool)
        return;
    void **items = (void **)b->waiting.data;
    for (size_t sent = 0; sent < b->batch; sent++) {
        size_t pick = omq_rng_below(b->rng, waiting_count(b));
        omq_heap_push(&b->leaving, now, sent, items[pick]);
        items[pick] = items[waiting_count(b) - 1];
        b->waiting.len -= sizeof item;
    }
}

void *omq_batcher_take(struct omq_batcher *b, omq_time now) {
    return omq_heap_pop(&b->leaving, now);
}

omq_time omq_batcher_deadline(const struct omq_batcher *b) {
    return omq_heap_next(&b->leaving);
}

void omq_batcher_free(struct omq_batcher *b, void (*release)(void *item)) {
    for (size_t i = 0; release && i < waiting_count(b); i++)
        release(((void **)b->waiting.data)[i]);
    for (size_t i = 0; release && i < b->leaving.len; i++)
        release(b->leaving.items[i].value);
    omq_buf_free(&b->waiting);
    omq_heap_free(&b->leaving);
}
