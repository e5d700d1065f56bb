/* log_cache.h - keeps in memory the events of the log that were used last. */
#pragma once

#include "mixnet/matcher/log_record.h"

/* A zeroed struct is empty. */
struct omq_log_cache {
    struct omq_loaded_event *events; /* the one longest unused is first */
    uint64_t bytes;
};

/* Holds a record's event, which is in memory, and releases others until the cache is within
 * `limit` or has no other. */
void omq_log_cache_use(struct omq_log_cache *cache, struct omq_log_record *record, uint64_t limit);
/* Releases the record's event, if the cache has it. */
void omq_log_cache_drop(struct omq_log_cache *cache, struct omq_log_record *record);
