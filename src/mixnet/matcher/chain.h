/* chain.h - one burst of a publisher's submissions, put back in order from its pieces.
 * The pieces of a chain form a stream of length:u32 | submission. */
#ifndef OMQ_MIXNET_MATCHER_CHAIN_H
#define OMQ_MIXNET_MATCHER_CHAIN_H

#include "mixnet/matcher/journal.h"

struct omq_chain {
    uint8_t id[OMQ_ID_LEN];
    struct omq_tenant *tenant;
    uint64_t life;
    omq_time used_at;
    uint64_t next_piece;
    struct omq_early_piece *early; /* by number */
    size_t early_bytes;
    struct omq_buf partial; /* the start of a submission */
    size_t skip;            /* bytes still to come of one that is too large */
    uint64_t submitted, committed, not_stored;
    struct omq_deque marks; /* which ticket commits how many submissions, oldest first */
    uint64_t ticket;        /* the last of them */
    size_t charged;
    UT_hash_handle hh;
};

struct omq_chain *omq_chain_find(const struct omq_tenant *tenant, const uint8_t *id);
struct omq_chain *omq_chain_new(struct omq_tenant *tenant, const uint8_t *id, uint64_t life);
void omq_chain_free(struct omq_chain *chain);

/* Takes a piece, and submits each event that it completes. An empty piece only asks for news.
 * False if there is no room for it now. */
bool omq_chain_add(struct omq_chain *chain, struct omq_journal *log, uint64_t number,
                   struct omq_bytes piece, size_t max_submission, omq_time now);
/* Fills in the chain's part of a reply. */
void omq_chain_report(struct omq_chain *chain, const struct omq_journal *log,
                      struct omq_reply *reply);

#endif
