/* fetcher.h - decides what each fetch acknowledges and asks for, from settled replies alone.
 * A zeroed struct is a new mailbox. */
#ifndef OMQ_CORE_CARRIER_FETCHER_H
#define OMQ_CORE_CARRIER_FETCHER_H

#include "core/carrier/flight.h"

struct omq_fetcher {
    uint64_t received; /* the first segment that has not arrived */
    uint64_t made;     /* how many the matcher has made */
    /* For those in between, by number modulo the window: when to ask for it again, OMQ_NEVER while
     * a request for it is on its way, or 0 once it has arrived. */
    omq_time ask_at[OMQ_WINDOW];
};

/* When a fetch is next needed for a missing segment. */
omq_time omq_fetcher_deadline(const struct omq_fetcher *f);
/* Writes the numbers of a fetch. Segments from `consumed` on are not acknowledged. */
void omq_fetcher_next(struct omq_fetcher *f, uint64_t consumed, omq_time now,
                      struct omq_request *request, struct omq_flight *flight);
/* Takes the outcome of a fetch. A segment that it shows to be missing is asked for at `retry_at`.
 */
void omq_fetcher_settle(struct omq_fetcher *f, const struct omq_flight *flight, omq_time retry_at);

#endif
