/* wakeup.h - how another thread wakes an event loop. */
#pragma once

#include "base/err.h"

struct event_base;
struct omq_wakeup;

/* `woken` is called on the loop, once for however many signals came before it. */
OMQ_MUST_USE enum omq_err omq_wakeup_new(struct omq_wakeup **out, struct event_base *base,
                                         void (*woken)(void *ctx), void *ctx,
                                         struct omq_diag *diag);
/* From any thread. It never blocks. */
void omq_wakeup_signal(struct omq_wakeup *wakeup);
/* Once no thread can signal it. Accepts NULL. */
void omq_wakeup_free(struct omq_wakeup *wakeup);
