#include "mixnet/client/pages/sources.h"

#define LINGER (10 * OMQ_MINUTE) /* so that an app that reconnects finds its values in memory */

static struct omq_read_feed *hold_feed(struct omq_sources *all, struct omq_feed_key key,
                                       bool registered) {
    struct omq_read_feed *feed;
    HASH_FIND(hh, all->feeds, &key, sizeof key, feed);
    if (!feed) {
        feed = omq_alloc(1, sizeof *feed);
        feed->pages = (struct omq_page_list){all->cache, key, registered};
        HASH_ADD(hh, all->feeds, pages.key, sizeof key, feed);
    }
    feed->sources++;
    return feed;
}

static void release_feed(struct omq_sources *all, struct omq_read_feed *feed) {
    if (!feed || --feed->sources > 0)
        return;
    HASH_DEL(all->feeds, feed);
    omq_values_free(feed->values);
    omq_page_list_clear(&feed->pages);
    omq_wipe_free(feed, sizeof *feed);
}

void omq_source_restart_history(struct omq_source *source) {
    omq_search_clear(&source->search);
    for (size_t i = 0; i < OMQ_SOURCE_FEEDS; i++)
        omq_scan_stop(&source->past[i]);
}

void omq_source_restart(struct omq_source *source) {
    omq_source_restart_history(source);
    for (size_t i = 0; i < OMQ_SOURCE_FEEDS; i++)
        omq_scan_stop(&source->live[i]);
    source->scanning = false;
    source->retained_after = 0;
}

static void drop(struct omq_sources *all, struct omq_source *source) {
    omq_source_restart(source);
    for (size_t i = 0; i < OMQ_SOURCE_FEEDS; i++)
        release_feed(all, source->whole[i]);
    all->registered -= source->matched != NULL;
    release_feed(all, source->matched);
    HASH_DEL(all->table, source);
    omq_buf_free(&source->query);
    omq_wipe_free(source, sizeof *source);
}

static void use_feeds(struct omq_source *source, bool matched) {
    source->feeds = matched ? &source->matched : source->whole;
    source->feed_count = matched || !source->whole[1] ? 1 : OMQ_SOURCE_FEEDS;
    omq_source_restart(source);
}

static bool selects(const struct omq_query *query, struct omq_feed_name name) {
    return query->clause_count > 0 || (query->prefix ^ name.token) > 1;
}

static struct omq_source *find(const struct omq_sources *all, struct omq_feed_key key) {
    struct omq_source *source;
    HASH_FIND(hh, all->table, &key, sizeof key, source);
    return source;
}

struct omq_source *omq_sources_get(struct omq_sources *all, struct omq_feed_name name,
                                   struct omq_bytes query, omq_time now) {
    struct omq_query parsed;
    struct omq_feed_key whole = omq_feed_key_of(all->space, name, NULL), key = whole;
    bool registers = omq_query_parse(&parsed, query) == OMQ_OK && selects(&parsed, name);
    if (registers)
        key = omq_feed_key_of(all->space, name, &parsed);
    registers = registers && (all->registered < OMQ_MAX_OWN_QUERIES || find(all, key));
    struct omq_source *source = find(all, registers ? key : whole);
    if (!source) {
        struct omq_feed_name unmarked = {name.generation};
        source = omq_alloc(1, sizeof *source);
        *source = (struct omq_source){registers ? key : whole, name,
                                      .whole = {hold_feed(all, whole, false)}};
        if (name.token != 0)
            source->whole[1] = hold_feed(all, omq_feed_key_of(all->space, unmarked, NULL), false);
        if (registers) {
            source->matched = hold_feed(all, key, true);
            omq_buf_put(&source->query, query.data, query.len);
            all->registered++;
        }
        use_feeds(source, false);
        HASH_ADD(hh, all->table, key, sizeof source->key, source);
    }
    source->used_at = now;
    return source;
}

/* Until a new last page has been read, the choice stands. */
static void review_feeds(struct omq_source *source) {
    const struct omq_listed_page *last = omq_page_list_last(&source->matched->pages);
    bool matched = source->feeds == &source->matched;
    if (last && !last->version)
        return;
    if (matched == (last && !(last->flags & OMQ_PAGE_ENDED)))
        return;
    if (matched && source->matched->values)
        omq_values_discard(source->matched->values);
    use_feeds(source, !matched);
}

void omq_sources_refresh(struct omq_sources *all, omq_time now) {
    struct omq_source *source, *next;
    for (struct omq_read_feed *feed = all->feeds; feed; feed = feed->hh.next)
        omq_page_list_refresh(&feed->pages);
    HASH_ITER(hh, all->table, source, next) {
        bool crowded = source->matched && all->registered == OMQ_MAX_OWN_QUERIES;
        if (source->matched)
            review_feeds(source);
        if (omq_source_is_used(source))
            source->used_at = now;
        else if (crowded || now - source->used_at > LINGER)
            drop(all, source);
    }
}

void omq_sources_reset(struct omq_sources *all) {
    for (struct omq_source *source = all->table; source; source = source->hh.next)
        use_feeds(source, false);
    for (struct omq_read_feed *feed = all->feeds; feed; feed = feed->hh.next) {
        omq_page_list_clear(&feed->pages);
        if (feed->values)
            omq_values_restart(feed->values);
    }
}

void omq_sources_take(struct omq_sources *all, uint64_t number, const uint8_t *sealed) {
    for (struct omq_read_feed *feed = all->feeds; feed; feed = feed->hh.next) {
        omq_page_list_take(&feed->pages, number, sealed);
        if (feed->values)
            omq_values_take(feed->values, number, sealed);
    }
}

void omq_sources_clear(struct omq_sources *all) {
    while (all->table)
        drop(all, all->table);
}

struct omq_values *omq_source_values(struct omq_source *source, size_t feed) {
    struct omq_read_feed *f = source->feeds[feed];
    if (!f->values)
        f->values = omq_values_new(&f->pages);
    return f->values;
}
