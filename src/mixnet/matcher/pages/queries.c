#include "mixnet/matcher/pages/queries.h"

#include "mixnet/matcher/pages/turns.h"
#include "mixnet/pages/registration.h"

#define MAX_DAYS 40

static struct omq_feed_key key_of(const struct omq_log_record *value,
                                  const struct omq_registration *registration) {
    return omq_feed_key_of(value->tenant->id, registration->feed, &registration->query);
}

struct omq_paged_feed *omq_queries_find(const struct omq_edition *e,
                                        const struct omq_log_record *value) {
    struct omq_registration registration;
    if (!omq_registration_read(&registration, value->event))
        return NULL;
    struct omq_feed_key key = key_of(value, &registration);
    struct omq_paged_feed *feed = omq_edition_find(e, value->tenant->id, registration.feed, &key);
    return feed && feed->query && feed->query->registration == value->position ? feed : NULL;
}

void omq_queries_end(struct omq_edition *e, struct omq_paged_feed *feed) {
    struct omq_paged_query *query = feed->query;
    if (!query->entry)
        return;
    if (!query->behind)
        feed->cursor = OMQ_MAX(feed->cursor, e->routed);
    while (query->erasures.len > 0)
        omq_edition_pop(feed, &query->erasures);
    omq_index_remove(e->index, query->entry);
    omq_edition_drop_job(feed);
    query->entry = NULL;
    query->behind = feed->wants_snapshot = feed->wants_page = false;
    feed->values = feed->digest = 0;
    feed->space->queries--;
    e->valued--;
    omq_turns_wake(e, feed);
}

/* The fence leaves a renewal alone, and an erasure that is on its way. */
static void erase(struct omq_edition *e, const struct omq_log_record *value) {
    static const uint8_t no_upload[OMQ_ID_LEN];
    struct omq_event event = {.flags = OMQ_EVENT_RETAIN | OMQ_EVENT_ERASE};
    struct omq_fence fence = {.position = value->position};
    struct omq_buf submission = {0};
    memcpy(fence.slot, value->event->slot, OMQ_ID_LEN);
    memcpy(event.slot, value->event->slot, OMQ_ID_LEN);
    omq_rng_fill(e->hop->rng, event.id, sizeof event.id);
    omq_event_write_fence(&submission, &fence);
    omq_event_write_header(&submission, &event, NULL, 0);
    struct omq_bytes bytes = omq_buf_view(&submission);
    if (omq_event_parse(&event, omq_event_of_submission(bytes)) == OMQ_OK &&
        !omq_journal_is_void(e->log, value->tenant, &event, bytes))
        omq_journal_submit(e->log, value->tenant, &event, no_upload, e->now);
    omq_buf_free(&submission);
}

static bool has_room(const struct omq_edition *e, const uint8_t *id) {
    const struct omq_paged_space *space = omq_edition_space(e, id);
    uint64_t limit = OMQ_MIN(e->log->tenants->limits.space_subscriptions, OMQ_MAX_REGISTERED);
    return (!space || space->queries < limit) && e->valued < omq_edition_page_limit(e) / 8;
}

static void start(struct omq_edition *e, struct omq_paged_feed *feed, const struct omq_query *query,
                  bool starting) {
    bool was_current = feed->last.page.version && feed->last.page.flags == 0;
    feed->query->entry = omq_index_add(e->index, query, feed);
    feed->query->prefix = query->prefix;
    feed->query->behind = !starting || (e->mark.count > 0 && !was_current);
    feed->query->unwatched = feed->last.page.version ? e->log->head : 0;
    feed->wants_snapshot |= !starting || !was_current;
    feed->space->queries++;
    e->valued++;
    omq_edition_watch(feed);
    omq_turns_wake(e, feed);
}

/* UTC is believed only once a request has confirmed it. */
void omq_queries_add(struct omq_edition *e, const struct omq_log_record *value, bool starting) {
    struct omq_registration registration;
    if (!omq_registration_read(&registration, value->event))
        return;
    const uint8_t *space = value->tenant->id;
    struct omq_feed_key key = key_of(value, &registration);
    struct omq_paged_feed *feed = omq_edition_find(e, space, registration.feed, &key);
    if (feed && !feed->query)
        return;
    bool known = feed && feed->query->registration == value->position;
    bool lives = feed && feed->query->entry;
    uint32_t today = (uint32_t)(e->utc / OMQ_DAY), until = registration.until;
    if (known)
        until = feed->query->until;
    if (e->log->ages.confirmed)
        until = OMQ_MIN(until, today + MAX_DAYS);
    if (e->log->ages.confirmed && until <= today) {
        if (known)
            omq_queries_end(e, feed);
        erase(e, value);
        return;
    }
    if (lives ? feed->query->registration > value->position : !has_room(e, space))
        return;
    feed = omq_edition_get(e, space, registration.feed, &key);
    feed->query->registration = value->position;
    feed->query->until = until;
    if (!lives)
        start(e, feed, &registration.query, starting);
}

void omq_queries_review(struct omq_edition *e, bool starting) {
    for (const struct omq_tenant *t = e->log->tenants->table; t; t = t->hh.next) {
        for (size_t i = 0; i < t->retained.len; i++) {
            const struct omq_log_record *value = omq_deque_at(&t->retained, i);
            if (!value->replaced)
                omq_queries_add(e, value, starting);
        }
    }
}
