/* entry.h - a committed event in memory, shared by the log and the retained values. */
#ifndef OMQ_MIXNET_MATCHER_ENTRY_H
#define OMQ_MIXNET_MATCHER_ENTRY_H

#include "event/event.h"
#include "mixnet/matcher/tenant.h"

struct omq_entry {
    uint64_t position;
    omq_time time;
    struct omq_tenant *tenant;
    struct omq_event event; /* points into `bytes` */
    unsigned holders;
    unsigned readers; /* holders that are feeds */
    bool replaced;    /* it was a retained value, and is no longer */
    /* Which of its space's tables has it. A move is in neither: it is no new event. */
    enum { OMQ_ENTRY_MOVE, OMQ_ENTRY_FIRST, OMQ_ENTRY_RESEALED } table;
    UT_hash_handle hh;
    uint8_t bytes[];
};

/* A copy with one holder, or NULL if the stored event does not parse. */
struct omq_entry *omq_entry_copy(struct omq_tenants *all, const struct omq_log_entry *stored);
void omq_entry_release(struct omq_entry *entry);
/* Holds the entry for a feed that is sending it. The log may drop it meanwhile, so it counts as
 * soft state: once, however many read it. */
void omq_entry_start_reading(struct omq_entry *entry);
void omq_entry_stop_reading(struct omq_entry *entry);
/* What an event of `len` bytes counts for against a quota. */
size_t omq_entry_size(size_t len);
/* In a deque of entries ordered by position, the index of the first one after `position`. */
size_t omq_entry_search(const struct omq_deque *entries, uint64_t position);

#endif
