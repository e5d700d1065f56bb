#include "mixnet/client/pages/values.h"

#include "crypto/table.h"
#include "event/value_index.h"

#define MAX_BYTES (1024 * OMQ_MIB)
#define STEPS 64
#define SAVE_EVERY 60 /* seconds; what is applied twice does no harm */
#define SLACK 48      /* pages; a shorter backlog is read, however small the snapshot */

struct value {
    uint64_t position;
    struct omq_event event;
    UT_hash_handle hh;
    uint8_t bytes[];
};

struct omq_values {
    struct omq_page_list *feed, snapshots;
    const struct omq_page_cache *cache;
    uint64_t id;
    enum { FINDING, READING_SNAPSHOT, FOLLOWING } phase;
    bool held; /* it has them all, as they were at `position` in `edition` */
    uint64_t edition, position;
    uint64_t drops;   /* the feed's, when the snapshot was chosen */
    uint64_t untried; /* a snapshot that starts before this page is not read again */
    struct omq_scan scan;

    struct value *slots;
    struct omq_value_index *index;
    size_t bytes;
    bool overflowed;
    bool seeks_snapshot; /* a page with a snapshot's tag may start a shorter way */
    uint64_t saved_position;
    uint32_t saved_at;
};

static void forget(struct omq_values *v, struct value *value) {
    omq_value_index_remove(v->index, &value->event, value->position);
    v->bytes -= sizeof *value + value->event.whole.len;
    HASH_DEL(v->slots, value);
    free(value);
}

static void empty_slot(struct omq_values *v, const uint8_t *slot) {
    struct value *value;
    HASH_FIND(hh, v->slots, slot, OMQ_ID_LEN, value);
    if (!value)
        return;
    v->cache->store.erase(v->cache->store.ctx, v->id, value->position, value->position + 1);
    forget(v, value);
}

static bool keep(struct omq_values *v, uint64_t position, struct omq_bytes event) {
    struct value *value = omq_alloc(1, sizeof *value + event.len), *old = NULL;
    memcpy(value->bytes, event.data, event.len);
    bool fits = v->bytes + event.len <= MAX_BYTES;
    v->overflowed |= !fits;
    if (fits && omq_event_parse(&value->event, OMQ_BYTES(value->bytes, event.len)) == OMQ_OK)
        HASH_FIND(hh, v->slots, value->event.slot, OMQ_ID_LEN, old);
    if (!value->event.whole.data || old) {
        free(value);
        return false;
    }
    value->position = position;
    HASH_ADD(hh, v->slots, event.slot, OMQ_ID_LEN, value);
    omq_value_index_add(v->index, &value->event, position, value);
    v->bytes += sizeof *value + event.len;
    return true;
}

static void apply(struct omq_values *v, const struct omq_page_entry *entry) {
    struct omq_event event;
    if (entry->kind == OMQ_ENTRY_SNAPSHOT)
        v->position = entry->position;
    if (entry->kind == OMQ_ENTRY_ERASE)
        empty_slot(v, entry->body.data);
    if (entry->kind > OMQ_ENTRY_VALUE || omq_event_parse(&event, entry->body) != OMQ_OK ||
        !(event.flags & OMQ_EVENT_RETAIN) || entry->position >= OMQ_STORE_END)
        return;
    if (entry->kind == OMQ_ENTRY_VALUE || !omq_event_move(&event, NULL))
        empty_slot(v, event.slot);
    if (entry->kind == OMQ_ENTRY_VALUE && keep(v, entry->position, entry->body))
        v->cache->store.put(v->cache->store.ctx, v->id, entry->position, entry->body);
}

static void save(struct omq_values *v) {
    uint64_t sync[] = {v->held && !v->overflowed ? v->cache->log : 0, v->edition, v->position,
                       v->cache->bulletin.utc};
    omq_page_cache_put(v->cache, OMQ_CACHE_SYNCS, v->id, sync, OMQ_COUNT(sync));
    v->saved_position = v->position;
    v->saved_at = v->cache->bulletin.clock;
}

static void load_value(void *v, uint64_t position, struct omq_bytes event) {
    keep(v, position, event);
}

void omq_values_restart(struct omq_values *v) {
    omq_scan_stop(&v->scan);
    omq_page_list_clear(&v->snapshots);
    v->phase = FINDING;
    v->untried = 0;
}

struct omq_values *omq_values_new(struct omq_page_list *feed) {
    struct omq_values *v = omq_alloc(1, sizeof *v);
    uint64_t sync[3];
    *v = (struct omq_values){feed,
                             {feed->cache, omq_feed_key_of_snapshots(&feed->key)},
                             feed->cache,
                             omq_feed_id(&feed->key),
                             .index = omq_value_index_new()};
    omq_page_cache_get(v->cache, OMQ_CACHE_SYNCS, v->id, sync, OMQ_COUNT(sync));
    v->held = sync[0] == v->cache->log;
    v->edition = sync[1];
    v->position = v->saved_position = sync[2];
    if (v->held)
        v->cache->store.each(v->cache->store.ctx, v->id, load_value, v);
    return v;
}

void omq_values_discard(struct omq_values *v) {
    omq_values_restart(v);
    v->held = false;
    save(v);
}

void omq_values_free(struct omq_values *v) {
    if (!v)
        return;
    if (v->position != v->saved_position)
        save(v);
    omq_value_index_free(v->index);
    OMQ_TABLE_FREE_ALL(v->slots);
    omq_values_restart(v);
    omq_wipe_free(v, sizeof *v);
}

static void begin_afresh(struct omq_values *v) {
    omq_value_index_free(v->index);
    OMQ_TABLE_FREE_ALL(v->slots);
    v->index = omq_value_index_new();
    v->bytes = v->position = 0;
    v->held = v->overflowed = false;
    omq_page_list_refresh(v->feed);
    v->drops = v->feed->drops;
    v->cache->store.erase(v->cache->store.ctx, v->id, 0, OMQ_STORE_END);
    save(v);
}

/* The matcher sees to it that nothing after its latest snapshot is trimmed. */
static void follow(struct omq_values *v) {
    omq_scan_start(&v->scan, v->feed, v->position, 0);
    if (!v->held) {
        v->scan.safe = v->drops;
        v->scan.hint = v->untried;
    }
    v->phase = FOLLOWING;
    v->held = true;
    v->edition = v->cache->bulletin.edition;
    save(v);
}

/* A new edition tells of changes to older values only in a whole feed that has a snapshot. */
static bool find_start(struct omq_values *v) {
    if (v->held && v->edition == v->cache->bulletin.edition) {
        follow(v);
        return true;
    }
    v->held &= !v->feed->registered;
    omq_page_list_refresh(&v->snapshots);
    const struct omq_listed_page *last = omq_page_list_last(&v->snapshots);
    if (last && (!last->version || last->before < OMQ_MAX(v->cache->bulletin.first, v->untried)))
        return false;
    if (!last || !v->held)
        begin_afresh(v);
    if (!last || v->held) {
        follow(v);
        return true;
    }
    omq_scan_start_snapshot(&v->scan, &v->snapshots, last->before);
    v->phase = READING_SNAPSHOT;
    v->untried = last->before + 1;
    return true;
}

/* Whether a snapshot is the shorter way to a cursor that has skipped ahead. */
static bool is_far_behind(struct omq_values *v) {
    size_t index = omq_scan_index(&v->scan);
    v->seeks_snapshot = false;
    if (!v->scan.placed ||
        omq_page_list_len(v->feed) - index <= 2 * v->bytes / OMQ_PAGE_ROOM + SLACK)
        return false;
    const struct omq_listed_page *next = omq_page_list_at(v->feed, index + SLACK / 2);
    uint64_t from = next ? OMQ_MAX(next->number, v->untried) : UINT64_MAX;
    omq_page_list_refresh(&v->snapshots);
    const struct omq_listed_page *last = omq_page_list_last(&v->snapshots);
    v->seeks_snapshot = last && last->number >= from;
    return v->seeks_snapshot && last->version && last->before >= from;
}

static bool step(struct omq_values *v, uint64_t cursor) {
    struct omq_page_entry entry;
    if (v->phase == FINDING)
        return find_start(v);
    enum omq_scan_state state = omq_scan_peek(&v->scan, &entry);
    if (state == OMQ_SCAN_ENTRY && (v->phase == READING_SNAPSHOT || entry.position <= cursor)) {
        apply(v, &entry);
        omq_scan_pop(&v->scan, &entry);
        if (v->phase == FOLLOWING)
            v->position = v->scan.through;
        return true;
    }
    if (state == OMQ_SCAN_END && v->phase == READING_SNAPSHOT) {
        follow(v);
        return true;
    }
    if (v->phase == FOLLOWING)
        v->position = OMQ_MAX(v->position, OMQ_MIN(v->scan.through, cursor));
    if (state == OMQ_SCAN_LOST || (state == OMQ_SCAN_WAITING && v->phase == FOLLOWING &&
                                   v->position < cursor && is_far_behind(v))) {
        omq_scan_stop(&v->scan);
        v->untried = v->phase == FOLLOWING ? 0 : v->untried;
        v->phase = FINDING;
        v->held = false;
    }
    return false;
}

bool omq_values_work(struct omq_values *v, uint64_t cursor) {
    size_t steps = 0;
    while (steps < STEPS && step(v, cursor))
        steps++;
    if (v->position != v->saved_position && v->cache->bulletin.clock - v->saved_at >= SAVE_EVERY)
        save(v);
    return steps > 0;
}

bool omq_values_choose(struct omq_values *v, struct omq_page_choice *choice) {
    return ((v->phase == FINDING || v->seeks_snapshot) &&
            omq_page_list_choose_last(&v->snapshots, choice)) ||
           omq_scan_choose(&v->scan, choice);
}

void omq_values_take(struct omq_values *v, uint64_t number, const uint8_t *sealed) {
    omq_page_list_take(&v->snapshots, number, sealed);
}

bool omq_values_position(const struct omq_values *v, uint64_t *position) {
    *position = v->position;
    return v->phase == FOLLOWING;
}

bool omq_values_are_whole(const struct omq_values *v) {
    return !v->overflowed;
}

const struct omq_event *omq_values_next(const struct omq_values *v, const struct omq_query *query,
                                        uint64_t *position) {
    const struct value *value = omq_value_index_next(v->index, query, *position);
    if (value)
        *position = value->position;
    return value ? &value->event : NULL;
}
