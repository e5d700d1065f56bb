/* log_record.h - a committed event in memory, shared by the log and the retained values. */
#pragma once

#include "event/event.h"
#include "mixnet/matcher/tenant.h"

struct omq_log_record {
    uint64_t position;
    omq_time time;
    struct omq_tenant *tenant;
    struct omq_event event; /* points into `bytes` */
    unsigned holders;
    unsigned readers; /* holders that are feeds */
    bool replaced;    /* it was a retained value, and is no longer */
    /* Which of its space's tables has it. A move is in neither: it is no new event. */
    enum { OMQ_LOG_RECORD_MOVE, OMQ_LOG_RECORD_FIRST, OMQ_LOG_RECORD_RESEALED } table;
    UT_hash_handle hh;
    uint8_t bytes[];
};

/* A copy with one holder, or NULL if the stored event does not parse. */
struct omq_log_record *omq_log_record_copy(struct omq_tenants *all,
                                           const struct omq_stored_record *stored);
void omq_log_record_release(struct omq_log_record *record);
/* Holds the record for a feed that is sending it. The log may drop it meanwhile, so it counts as
 * soft state: once, however many read it. */
void omq_log_record_start_reading(struct omq_log_record *record);
void omq_log_record_stop_reading(struct omq_log_record *record);
/* What an event of `len` bytes counts for against a quota. */
size_t omq_log_record_size(size_t len);
/* In a deque of records ordered by position, the index of the first one after `position`. */
size_t omq_log_record_search(const struct omq_deque *records, uint64_t position);
