#include "mixnet/matcher/log_cache.h"

#include <utlist.h>

void omq_log_cache_use(struct omq_log_cache *cache, struct omq_log_record *record, uint64_t limit) {
    struct omq_loaded_event *loaded = (struct omq_loaded_event *)record->event;
    record->holders++;
    omq_log_cache_drop(cache, record);
    cache->bytes += sizeof *loaded + record->len;
    while (cache->events && cache->bytes > limit)
        omq_log_cache_drop(cache, cache->events->record);
    DL_APPEND(cache->events, loaded);
}

void omq_log_cache_drop(struct omq_log_cache *cache, struct omq_log_record *record) {
    struct omq_loaded_event *loaded = (struct omq_loaded_event *)record->event;
    if (!loaded || !loaded->prev)
        return;
    DL_DELETE(cache->events, loaded);
    loaded->prev = NULL;
    cache->bytes -= sizeof *loaded + record->len;
    omq_log_record_release(record);
}
