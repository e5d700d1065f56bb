/* terms.h - a log's terms (mixnet/packet/lineage.h), kept in the log itself.
 *
 * A term starts with a marker: a retained event in a space that no request may name. Every store
 * thus keeps the terms in the order of its records, with no format for them, and the latest outlive
 * a trim. It takes a position, but does not move the head.
 *
 *   body = max_event:u32 | start:u64
 *
 * `max_event` is the highest that the log has been under. Only the retained copy has `start`. */
#pragma once

#include "base/heap.h"
#include "mixnet/matcher/store.h"
#include "mixnet/packet/lineage.h"

/* Set `store` in a zeroed struct. */
struct omq_terms {
    struct omq_store store;
    struct omq_lineage marked;
    uint64_t max_event;
    uint64_t log;             /* 0 until the store has been replayed */
    struct omq_heap replayed; /* markers, until then */
};

/* Each takes a record of OMQ_TERMS_SPACE from the store. */
void omq_terms_restore(struct omq_terms *terms, const struct omq_stored_record *retained);
void omq_terms_follow(struct omq_terms *terms, const struct omq_stored_record *record,
                      uint64_t head);
/* Starts a term, the same at every matcher, before a record that is `after_loss`. */
void omq_terms_fork(struct omq_terms *terms, const struct omq_stored_record *record, uint64_t head);
void omq_terms_ready(struct omq_terms *terms, uint64_t log, uint64_t trimmed);
/* Appends a marker. The term starts when that comes back, before any later record. */
void omq_terms_begin(struct omq_terms *terms, uint64_t id, uint64_t max_event);

/* What precedes the first marker is a term too, whose id is the log's. */
uint64_t omq_terms_current(const struct omq_terms *terms);
void omq_terms_write(struct omq_buf *out, const struct omq_terms *terms);
void omq_terms_clear(struct omq_terms *terms);
