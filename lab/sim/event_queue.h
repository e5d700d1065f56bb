/* event_queue.h - a virtual clock and the things that are to happen on it. */
#pragma once

#include "base/heap.h"
#include "base/time.h"

/* Midnight UTC on 1 January 2030: simulations start on a whole round and a whole epoch. */
#define OMQ_EVENT_QUEUE_START (1893456000 * OMQ_SECOND)

/* Set `now` in a zeroed struct. */
struct omq_event_queue {
    omq_time now;
    struct omq_heap tasks;
    uint64_t serial;
};

/* Arranges for `run` to be called at `when`, or now if that is past. Tasks for one instant run in
 * the order in which they were added. It is given `ctx` and a copy of `len` bytes, which is aligned
 * for any type and may be changed. Returns that copy, for the caller to fill if `data` is NULL. */
void *omq_event_queue_add(struct omq_event_queue *event_queue, omq_time when,
                          void (*run)(void *ctx, void *data), void *ctx, const void *data,
                          size_t len);
/* Runs every task up to and at `until`, and leaves the clock there. */
void omq_event_queue_run(struct omq_event_queue *event_queue, omq_time until);
/* Drops the tasks that have not run. */
void omq_event_queue_free(struct omq_event_queue *event_queue);
