/* forger.h - for an attacker who runs mixes 1 and 3. It can give mix 2 any pages and any bulletin,
 * and ask it for its share of any read, since mix 2 hears of both only from those two. It handles
 * editions of one table. */
#pragma once

#include "lab/attacks/analysis.h"
#include "mixnet/pages/bulletin.h"
#include "mixnet/pages/table.h"

/* A unit of reads, as the entry got it. The order's ticket is the gateway. */
struct omq_seen_query {
    struct omq_order order;
    uint8_t vectors[OMQ_UNIT_VECTORS_LEN];
};

/* A zeroed struct only watches. */
struct omq_forger {
    bool in_control;           /* it has stopped the real pages, bulletins, shares and answers */
    uint64_t stream, sequence; /* of the next piece that mix 2 expects */
    struct omq_buf sessions;   /* struct omq_read_session, by gateway */
    struct omq_buf queries;    /* struct omq_seen_query, since `from` */
};

/* Call for each frame. True if it is a share from mix 2, which then points into the frame. */
bool omq_forger_intercept(struct omq_forger *f, const struct omq_actor *actor,
                          const struct omq_transit *transit, struct omq_fate *fate,
                          struct omq_order *share);
void omq_forger_clear(struct omq_forger *f);

/* Replaces all that mix 2 has. A page that the table lacks is zeros there. */
void omq_forger_load(struct omq_forger *f, const struct omq_actor *actor, struct omq_bytes bulletin,
                     const struct omq_catalogue *catalogue, const struct omq_page_table *table);
/* Sends mix 2 a share of zeros, so that what comes back is its part alone. */
void omq_forger_ask(const struct omq_actor *actor, struct omq_order order, uint64_t serial);
