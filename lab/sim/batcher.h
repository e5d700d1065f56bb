/* batcher.h - the textbook mixes, as models: threshold, pool and Poisson. */
#pragma once

#include "base/buf.h"
#include "base/heap.h"
#include "base/rng.h"

/* Set the first four fields in a zeroed struct. With `batch` set, the mix waits until it holds
 * `batch` + `pool` items, and sends `batch` of them, chosen at random. Otherwise it keeps each for
 * an exponential time of mean `delay`. */
struct omq_batcher {
    size_t batch, pool;
    omq_time delay;
    struct omq_rng rng;
    struct omq_buf waiting;
    struct omq_heap leaving;
};

void omq_batcher_add(struct omq_batcher *b, void *item, omq_time now);
/* An item that is due, or NULL. */
void *omq_batcher_take(struct omq_batcher *b, omq_time now);
omq_time omq_batcher_deadline(const struct omq_batcher *b);
/* Hands what is still inside to `release`, unless that is NULL. */
void omq_batcher_free(struct omq_batcher *b, void (*release)(void *item));
