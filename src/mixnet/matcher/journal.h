/* journal.h - the matcher's view of the log, and the events on their way into it.
 * It has an entry for every record, and reads events that it has not cached from the store.
 * Every time here is on the run's clock; see ages.h. */
#pragma once

#include "mixnet/matcher/ages.h"
#include "mixnet/matcher/log_cache.h"

/* An event that was handed to the store and has not come back. */
struct omq_uncommitted {
    uint8_t key[2 * OMQ_ID_LEN]; /* the space, then the event's id */
    uint8_t upload[OMQ_ID_LEN];
    uint64_t ticket;
    size_t size;
    bool is_fence;                    /* a retained write of generation 0 */
    uint8_t slot_key[2 * OMQ_ID_LEN]; /* if so: the space, then the slot */
    UT_hash_handle hh, by_slot;
};

struct omq_journal {
    struct omq_store store;
    struct omq_tenants *tenants;
    uint64_t id; /* 0 until the store has been replayed */
    uint64_t head;
    uint64_t trimmed;
    uint64_t gone; /* the store has discarded the log through here, for another matcher */
    struct omq_log_cache cache;
    struct omq_ages ages;
    struct omq_deque records;
    uint64_t bytes;
    size_t aged;                         /* how many records are past the minimum age */
    struct omq_uncommitted *uncommitted; /* by key, oldest first */
    struct omq_uncommitted *fences;      /* by slot */
    uint64_t uncommitted_bytes;
    uint64_t ticket; /* of the last event handed to the store */
};

bool omq_journal_has_room(const struct omq_journal *log, const struct omq_tenant *tenant);
/* Hands an event to the store, unless the log has its id already. Either way, it is committed once
 * omq_journal_committed reaches the present `ticket`. */
void omq_journal_submit(struct omq_journal *log, struct omq_tenant *tenant,
                        const struct omq_event *event, const uint8_t upload[static OMQ_ID_LEN],
                        omq_time now);
/* Whether a submission is to be dropped on its own terms: a resent one that reached the log in time
 * under an earlier generation, or a fenced one that comes too late. */
bool omq_journal_is_void(const struct omq_journal *log, const struct omq_tenant *tenant,
                         const struct omq_event *event, struct omq_bytes submission);
uint64_t omq_journal_committed(const struct omq_journal *log);

/* Takes a record from the store. Returns it with its event in memory, or NULL for a repeat.
 * `upload` gets the upload that submitted it here, or zeros. */
struct omq_log_record *omq_journal_follow(struct omq_journal *log,
                                          const struct omq_stored_record *stored,
                                          uint8_t upload[static OMQ_ID_LEN]);
/* Dates the new records. Then discards what is too old, and what is old enough if the log
 * is too large, and what the store no longer has. */
void omq_journal_trim(struct omq_journal *log, omq_time now);
/* Releases the memory and leaves the store alone. */
void omq_journal_clear(struct omq_journal *log);

/* A record's event, valid until the next call with the log. NULL if the store cannot give it now.
 */
const struct omq_event *omq_journal_event(struct omq_journal *log, struct omq_log_record *record);

/* The position after which records are from `since` or later. It is 0 if trimmed ones may be. */
uint64_t omq_journal_position_at(const struct omq_journal *log, omq_time since, omq_time now);
/* The same, but early enough that no error of a clock before this run can leave a record out. */
uint64_t omq_journal_position_before(const struct omq_journal *log, omq_time since, omq_time now);
/* A space's record whose id starts with these eight bytes, or NULL. */
const struct omq_log_record *omq_journal_find(const struct omq_tenant *tenant,
                                              const uint8_t ref[static 8]);
