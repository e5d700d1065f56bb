/* read_ahead.h - old records that a matcher has asked for again, and those that follow them.
 * The event loop takes records, and the store's thread gets them, both under one lock. */
#pragma once

#include "base/buf.h"
#include "base/deque.h"
#include "mixnet/matcher/store.h"

/* A run of the log that is still to be read. */
struct omq_wanted_run {
    uint64_t position;
    size_t messages, bytes; /* read so far */
};

/* A zeroed struct is empty. */
struct omq_read_ahead {
    struct omq_deque wanted;
    struct omq_ahead_record *records; /* by position, oldest first */
    size_t bytes;
};

/* Moves a record's event to `event`. If it is not here, wants a run from there and gives false. */
bool omq_read_ahead_take(struct omq_read_ahead *r, uint64_t position, struct omq_buf *event);
/* Takes the run whose turn it is. False if none is wanted. */
bool omq_read_ahead_next(struct omq_read_ahead *r, struct omq_wanted_run *out);
/* Wants the rest of a run, unless it is long enough. */
void omq_read_ahead_want(struct omq_read_ahead *r, struct omq_wanted_run run);
/* Takes a record for `ctx`, a struct omq_read_ahead. The oldest make room for it. */
void omq_read_ahead_add(void *ctx, const struct omq_stored_record *record);
void omq_read_ahead_free(struct omq_read_ahead *r);
