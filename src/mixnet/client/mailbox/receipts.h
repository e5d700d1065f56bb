/* receipts.h - decides what each fetch acknowledges and asks for, from settled replies alone.
 * A zeroed struct is a new mailbox. */
#pragma once

#include "mixnet/link/pending.h"

struct omq_receipts {
    uint64_t received; /* the first segment that has not arrived */
    uint64_t made;     /* how many the matcher has made */
    /* For those in between, by number modulo the window: when to ask for it again, OMQ_NEVER while
     * a request for it is on its way, or 0 once it has arrived. */
    omq_time ask_at[OMQ_WINDOW];
};

/* Under eager, how many fetches wait at the matcher: more while events come fast. */
struct omq_fetch_window {
    size_t pending;
    size_t extra; /* allowed beyond the least */
};

bool omq_fetch_window_has_room(const struct omq_fetch_window *w);
/* A fetch brought `len` bytes, where a full reply has `room`. */
void omq_fetch_window_settle(struct omq_fetch_window *w, size_t len, size_t room, bool congested);

/* When a fetch is next needed for a missing segment. */
omq_time omq_receipts_deadline(const struct omq_receipts *r);
/* Writes the numbers of a fetch. Segments from `consumed` on are not acknowledged. */
void omq_receipts_next(struct omq_receipts *r, uint64_t consumed, omq_time now,
                       struct omq_request *request, struct omq_pending_request *pending);
/* Takes the outcome of a fetch. A segment that it shows to be missing is asked for at `retry_at`.
 */
void omq_receipts_settle(struct omq_receipts *r, const struct omq_pending_request *pending,
                         omq_time retry_at);
