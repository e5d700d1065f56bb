/* queries.h - the entry's part in a read. It sends gateways' orders down the cascade, and answers a
 * unit once it has both its share and its query. `now` is UTC, and `elapsed` never steps. */
#pragma once

#include "mixnet/mix/reads/readers.h"
#include "mixnet/mix/reads/scans.h"

/* In one round, or one for each link if that is more. */
#define OMQ_ROUND_EXTRA_UNITS ((size_t)128)

struct omq_entry_queries {
    struct omq_readers *readers;
    struct omq_scans *scans;
    struct omq_read_round *rounds;
    omq_time share_delay; /* smoothed, from orders to their shares; 0 until it is known */
};

/* The order that a query carries counts even if the query itself is refused. */
enum omq_err omq_queries_take(struct omq_entry_queries *q, const struct omq_origin *from,
                              struct omq_bytes body, omq_time now, omq_time elapsed);
enum omq_err omq_queries_take_share(struct omq_entry_queries *q, const struct omq_order *share,
                                    omq_time now, omq_time elapsed);
/* Sends the orders that are due, and drops old rounds. Returns the next deadline. */
omq_time omq_queries_work(struct omq_entry_queries *q, omq_time now);
void omq_queries_clear(struct omq_entry_queries *q);
