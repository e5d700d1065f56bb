/* retained.h - a space's retained values: for each slot, the write with the highest position.
 *
 * A space is rotating while it holds values of an older generation than its newest. Until they
 * have moved, it may use twice its quota, since a new write cannot free the value that it outdates.
 * And an erasure stays in its slot as a tombstone, or a move would bring the value back. */
#pragma once

#include "mixnet/matcher/log_record.h"

/* Applies a write or a move from the log, and tells the store of each slot that changes. False if
 * there was no room: a write then empties its slot, whose value is out of date, and a move changes
 * nothing. A move that does not take effect loses its tokens, so that no query matches it. */
bool omq_retained_apply(struct omq_log_record *record, const struct omq_store *store);
/* Takes a value from the store, even if the quota has shrunk. */
void omq_retained_restore(struct omq_log_record *record);
/* Of the value in a slot, or 0. */
uint64_t omq_retained_position(const struct omq_tenant *tenant,
                               const uint8_t slot[static OMQ_ID_LEN]);
/* Puts `tenant->retained` in order and drops what was replaced; needed after a restore. */
void omq_retained_tidy(struct omq_tenant *tenant);
void omq_retained_drop_all(struct omq_tenant *tenant);
