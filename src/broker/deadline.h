/* deadline.h - any number of timers, served by the host's one. */
#pragma once

#include "base/heap.h"
#include "broker/host.h"

struct omq_deadlines {
    const struct omq_broker_host *host;
    struct omq_heap heap;
    uint64_t count; /* of settings, so that equal deadlines expire in the order they were set */
};

/* Its owner sets `expire` and `ctx`, and cancels it before freeing it. */
struct omq_deadline {
    size_t index; /* in the heap */
    void (*expire)(void *ctx);
    void *ctx;
    bool pending;
};

/* Replaces any earlier setting. A delay of 0 goes ahead even of those that are overdue. */
void omq_deadline_set(struct omq_deadlines *all, struct omq_deadline *d, omq_time delay);
void omq_deadline_cancel(struct omq_deadlines *all, struct omq_deadline *d);
/* Calls `expire` for each that is due, earliest first. */
void omq_deadlines_serve(struct omq_deadlines *all);
