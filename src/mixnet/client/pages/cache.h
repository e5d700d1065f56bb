/* cache.h - what one space keeps of an edition on its disk: the pages that it has read, its feeds'
 * retained values, and when its queries are to be registered again. */
#pragma once

#include "mixnet/pages/bulletin.h"
#include "mixnet/pages/store.h"

/* The store's tables. A feed's values are in the table of its id, by position. */
enum omq_cache_table {
    OMQ_CACHE_EDITION, /* edition:u64, under key 0 */
    OMQ_CACHE_PAGES,   /* by number, sealed */
    OMQ_CACHE_SYNCS, /* by feed id: log:u64 | edition:u64 | position:u64 | utc:u64, of its values */
    OMQ_CACHE_RENEWALS, /* by feed id: utc:u64 */
};

struct omq_page_cache {
    struct omq_page_store store;
    const struct omq_suite *suite;
    const struct omq_catalogue *catalogue;
    struct omq_bulletin bulletin; /* the last that it has followed */
    uint64_t log;                 /* the broker's id for that bulletin's log */
};

/* Takes a later bulletin, and erases what that makes useless. */
void omq_page_cache_follow(struct omq_page_cache *cache, const struct omq_bulletin *bulletin);

static inline uint64_t omq_feed_id(const struct omq_feed_key *key) {
    return omq_load_u64(key->bytes) >> 3 | (uint64_t)1 << 61;
}

/* Items that are a row of numbers. Reading gives zeros for what is missing. */
void omq_page_cache_get(const struct omq_page_cache *cache, enum omq_cache_table table,
                        uint64_t key, uint64_t *numbers, size_t count);
void omq_page_cache_put(const struct omq_page_cache *cache, enum omq_cache_table table,
                        uint64_t key, const uint64_t *numbers, size_t count);
