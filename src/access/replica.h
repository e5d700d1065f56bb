/* replica.h - the copy of its ledger that an owner keeps on the network, so that a gateway restored
 * from an older backup learns of later grants and revocations.
 *
 * The copy is retained events of generation 0, each sealed to the owner alone. Entries fall into
 * buckets by a keyed hash, so that one change rewrites little. A head sums up the buckets.
 * The roster's delegates have buckets of their own, since recovery need not wait for them. */
#pragma once

#include "space/message.h"
#include "space/space.h"

#define OMQ_REPLICA_FILTER "ledger/#"
#define OMQ_REPLICA_HEAD_TOPIC "ledger/head"
#define OMQ_REPLICA_BUCKETS 64
#define OMQ_REPLICA_DELEGATE_BUCKETS 16

struct omq_replica_head {
    uint32_t generation; /* that is announced with this ledger */
    uint32_t removals;   /* revoked keys and withdrawn certificates */
    uint64_t expiry;     /* the next of a delegated grant that the owner was shown, or 0 */
    uint64_t digests[OMQ_REPLICA_BUCKETS];
    uint64_t delegates[OMQ_REPLICA_DELEGATE_BUCKETS];
};

/* Sums up the owner's ledger and delegates, but for `generation` and `expiry`. Returns a digest of
 * its removals alone, which is never 0. */
uint64_t omq_replica_sum(struct omq_replica_head *out, const struct omq_space *space);
uint64_t omq_replica_head_digest(const struct omq_replica_head *head);

/* Sets a head's `delegates` from a list of them. */
void omq_replica_sum_delegates(struct omq_replica_head *head, const struct omq_space *space,
                               struct omq_bytes delegates);

/* Yields a retained message for each part of each bucket that differs from `held`, and then one for
 * the head. Delegates are cut into parts of `limit` bytes. */
void omq_replica_write(const struct omq_space *space, const struct omq_replica_head *head,
                       const struct omq_replica_head *held, size_t limit, struct omq_rng rng,
                       void (*publish)(void *ctx, struct omq_message message), void *ctx);

bool omq_replica_read_head(struct omq_replica_head *out, const struct omq_space *space,
                           struct omq_bytes payload);
/* Appends a part to those gathered so far, unless it does not open. */
void omq_replica_gather(struct omq_buf *parts, const struct omq_space *space,
                        struct omq_bytes payload);
/* The same for a part that lists delegates; each of the two ignores the other's. */
void omq_replica_gather_delegates(struct omq_buf *delegates, const struct omq_space *space,
                                  struct omq_bytes payload);
/* Whether the parts hold all that the head sums up. They may be newer than it, if the owner stopped
 * between the two. */
bool omq_replica_is_whole(const struct omq_replica_head *head, const struct omq_space *space,
                          struct omq_bytes parts);
/* Merges the parts into the space's ledger. `now` is in seconds. */
OMQ_MUST_USE enum omq_err omq_replica_merge(struct omq_space *space, struct omq_bytes parts,
                                            uint64_t now, struct omq_diag *diag);
