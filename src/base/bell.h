/* bell.h - how another thread wakes an event loop. */
#ifndef OMQ_BASE_BELL_H
#define OMQ_BASE_BELL_H

#include "base/err.h"

struct event_base;
struct omq_bell;

/* `rung` is called on the loop, once for however many rings came before it. */
OMQ_MUST_USE enum omq_err omq_bell_new(struct omq_bell **out, struct event_base *base,
                                       void (*rung)(void *ctx), void *ctx, struct omq_diag *diag);
/* From any thread. It never blocks. */
void omq_bell_ring(struct omq_bell *bell);
/* Once no thread can ring it. Accepts NULL. */
void omq_bell_free(struct omq_bell *bell);

#endif
