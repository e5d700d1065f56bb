/* schedule.h - when the owner must change the keys: after a command, and when a grant expires. */
#pragma once

#include "access/rekey/key_state.h"
#include "access/replica.h"

#define OMQ_LOCK_RETRY OMQ_SECOND /* while a command is changing the stored space */

struct omq_schedule {
    struct omq_key_state *k;
    struct omq_replica_head ledger; /* its sum */
    uint64_t removals;              /* the digest of those in it */
    uint64_t due;                   /* the second in which a grant's expiry calls for a rotation */
    omq_time not_before;
};

/* Call at the start, and after any change to the ledger or the generations held. */
void omq_schedule_refresh(struct omq_schedule *s);
/* True from a command that calls for new keys until their record is made. */
bool omq_schedule_must_rotate(const struct omq_schedule *s);
void omq_schedule_remember_expiry(struct omq_schedule *s, uint64_t expiry);
/* False if that must wait. */
bool omq_schedule_add_generation(struct omq_schedule *s);
omq_time omq_schedule_review(struct omq_schedule *s);
