/* retained.h - a space's retained values: for each slot, the write with the highest position. */
#ifndef OMQ_CORE_MATCHER_RETAINED_H
#define OMQ_CORE_MATCHER_RETAINED_H

#include "core/matcher/entry.h"

enum omq_retained_outcome {
    OMQ_RETAINED_STALE, /* the slot has this write, or a later one */
    OMQ_RETAINED_SET,
    OMQ_RETAINED_ERASED,
    OMQ_RETAINED_NO_ROOM, /* the slot is erased, since its old value is out of date */
};

/* Applies a write. A value that was `stored` before is kept even if the quota has shrunk. */
enum omq_retained_outcome omq_retained_apply(struct omq_entry *entry, bool stored);
/* Puts `tenant->retained` in order and drops what was replaced; needed after a restore. */
void omq_retained_tidy(struct omq_tenant *tenant);
void omq_retained_clear(struct omq_tenant *tenant);

#endif
