#include "broker/deadline.h"

void omq_deadline_set(struct omq_deadlines *all, struct omq_deadline *d, omq_time delay) {
    omq_time at = delay ? all->host->monotonic(all->host->ctx) + delay : 0;
    omq_deadline_cancel(all, d);
    if (at < omq_heap_next(&all->heap))
        all->host->wake_at(all->host->ctx, at);
    all->heap.indexed = true;
    omq_heap_push(&all->heap, at, all->count++, d);
    d->pending = true;
}

void omq_deadline_cancel(struct omq_deadlines *all, struct omq_deadline *d) {
    if (d->pending)
        omq_heap_remove(&all->heap, d->index);
    d->pending = false;
}

void omq_deadlines_serve(struct omq_deadlines *all) {
    omq_time now = all->host->monotonic(all->host->ctx);
    for (struct omq_deadline *d; (d = omq_heap_pop(&all->heap, now));) {
        d->pending = false;
        d->expire(d->ctx);
    }
    all->host->wake_at(all->host->ctx, omq_heap_next(&all->heap));
}
