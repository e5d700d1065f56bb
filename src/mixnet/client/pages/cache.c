#include "mixnet/client/pages/cache.h"

#include "mixnet/pages/registration.h"

#define MAX_SYNC_AGE (OMQ_REGISTRATION_DAYS * OMQ_DAY * 2 / 3)

void omq_page_cache_get(const struct omq_page_cache *cache, enum omq_cache_table table,
                        uint64_t key, uint64_t *numbers, size_t count) {
    struct omq_reader r = omq_reader_of(cache->store.get(cache->store.ctx, table, key));
    for (size_t i = 0; i < count; i++)
        numbers[i] = omq_reader_u64(&r);
}

void omq_page_cache_put(const struct omq_page_cache *cache, enum omq_cache_table table,
                        uint64_t key, const uint64_t *numbers, size_t count) {
    struct omq_buf item = {0};
    for (size_t i = 0; i < count; i++)
        omq_buf_u64(&item, numbers[i]);
    cache->store.put(cache->store.ctx, table, key, omq_buf_view(&item));
    omq_buf_free(&item);
}

struct purge {
    const struct omq_page_cache *cache;
    struct omq_buf ids;
};

/* Values from before the trimmed part of the log cannot be brought up to date, nor can those of a
 * registered query that may have lapsed in between. */
static void check_sync(void *arg, uint64_t id, struct omq_bytes item) {
    struct purge *purge = arg;
    const struct omq_bulletin *b = &purge->cache->bulletin;
    struct omq_reader r = omq_reader_of(item);
    uint64_t log = omq_reader_u64(&r), edition = omq_reader_u64(&r), position = omq_reader_u64(&r);
    if (log != purge->cache->log || edition == 0 || position < b->trimmed ||
        omq_reader_u64(&r) + MAX_SYNC_AGE / OMQ_SECOND < b->utc)
        omq_buf_u64(&purge->ids, id);
}

static void check_renewal(void *arg, uint64_t id, struct omq_bytes item) {
    struct purge *purge = arg;
    struct omq_reader r = omq_reader_of(item);
    if (omq_reader_u64(&r) + OMQ_REGISTRATION_DAYS * OMQ_DAY <
        purge->cache->bulletin.utc * OMQ_SECOND)
        omq_buf_u64(&purge->ids, id);
}

static void purge_table(const struct omq_page_cache *cache, enum omq_cache_table table) {
    const struct omq_page_store *store = &cache->store;
    struct purge purge = {cache};
    store->each(store->ctx, table, table == OMQ_CACHE_SYNCS ? check_sync : check_renewal, &purge);
    for (size_t at = 0; at < purge.ids.len; at += sizeof(uint64_t)) {
        uint64_t id = omq_load_u64(purge.ids.data + at);
        store->erase(store->ctx, table, id, id + 1);
        if (table == OMQ_CACHE_SYNCS)
            store->erase(store->ctx, id, 0, OMQ_STORE_END);
    }
    omq_buf_free(&purge.ids);
}

void omq_page_cache_follow(struct omq_page_cache *cache, const struct omq_bulletin *bulletin) {
    const struct omq_page_store *store = &cache->store;
    struct omq_bulletin old = cache->bulletin;
    cache->bulletin = *bulletin;
    if (!old.serial) {
        omq_page_cache_get(cache, OMQ_CACHE_EDITION, 0, &old.edition, 1);
        purge_table(cache, OMQ_CACHE_SYNCS);
        purge_table(cache, OMQ_CACHE_RENEWALS);
    }
    if (old.edition != bulletin->edition) {
        store->erase(store->ctx, OMQ_CACHE_PAGES, 0, OMQ_STORE_END);
        omq_page_cache_put(cache, OMQ_CACHE_EDITION, 0, &bulletin->edition, 1);
    } else if (bulletin->first > old.first) {
        store->erase(store->ctx, OMQ_CACHE_PAGES, 0, bulletin->first);
    }
}
