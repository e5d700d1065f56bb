#include "mixnet/matcher/pages/writer.h"

#include "mixnet/matcher/pages/route.h"
#include "mixnet/matcher/pages/saved.h"
#include "mixnet/matcher/pages/turns.h"
#include "mixnet/pages/read.h"
#include "mixnet/trace/reading.h"

#define MAX_JOBS 4 /* in a space, since each keeps replaced values in memory */
#define VALUES_PER_WORK 32
#define SNAPSHOT_GROWTH 16 /* pages */
#define UNKNOWN_DIGEST 1   /* a true one is even */

static uint64_t add_note(struct omq_edition *e, struct omq_paged_feed *feed, bool snapshot) {
    struct omq_page_note note = {feed, .snapshot = snapshot};
    omq_deque_push(&e->notes, omq_dup(&note, sizeof note));
    feed->pages++;
    return e->mark.count++;
}

static void put_page(struct omq_edition *e, const struct omq_page *page,
                     const struct omq_feed_key *key) {
    uint8_t sealed[OMQ_PAGE_LEN];
    uint16_t tags[OMQ_PAGE_BLOCK];
    omq_feed_key_tags(tags, e->hop->suite, key, page->edition, page->number / OMQ_PAGE_BLOCK);
    omq_page_seal(sealed, e->hop->suite, page, key, e->seed);
    omq_page_copy_put(e->copy, page->number, tags[page->number % OMQ_PAGE_BLOCK], sealed);
    omq_saved_put_note(e, page->number);
}

/* Appends what fits of an entry, from the byte `*written` on. True once it is all written. */
static bool append(struct omq_stream_page *to, const struct omq_page_entry *entry,
                   size_t *written) {
    struct omq_buf head = {0};
    size_t before = to->data.len, skip = *written;
    omq_page_entry_write_head(&head, entry);
    const struct omq_bytes parts[] = {omq_buf_view(&head), entry->body};
    for (size_t i = 0; i < OMQ_COUNT(parts); i++) {
        size_t from = OMQ_MIN(skip, parts[i].len);
        size_t len = OMQ_MIN(parts[i].len - from, OMQ_PAGE_ROOM - to->data.len);
        if (len > 0)
            omq_buf_put(&to->data, parts[i].data + from, len);
        skip -= from;
    }
    omq_buf_free(&head);
    if (*written > 0)
        to->page.resumes = (uint16_t)to->data.len;
    *written = (*written + to->data.len - before) % (OMQ_ENTRY_HEAD + entry->body.len);
    return *written == 0;
}

/* A page that grows is still in the recent table when its round's bulletin is signed. */
static bool can_grow(const struct omq_edition *e, const struct omq_paged_feed *feed) {
    const struct omq_stream_page *last = &feed->last;
    if (!last->open || feed->wants_page || last->page.version == UINT8_MAX ||
        last->page.number < e->examined ||
        e->mark.count - last->page.number + omq_changes_per_round(&e->hop->params) > OMQ_TABLE_ROWS)
        return false;
    return (last->first_position == 0 || last->first_position > e->log->trimmed) &&
           e->now - last->began < e->log->tenants->limits.max_age / 8;
}

static void open_page(struct omq_edition *e, struct omq_paged_feed *feed) {
    omq_buf_free(&feed->last.data);
    feed->last = (struct omq_stream_page){{e->mark.edition, add_note(e, feed, false),
                                           .before = feed->position, .before_time = feed->time},
                                          .open = true,
                                          .began = e->now};
    feed->wants_page = false;
    feed->grown++;
}

static uint32_t time_of(const struct omq_edition *e, uint64_t position) {
    const struct omq_deque *records = &e->log->records;
    const struct omq_log_record *record =
        omq_deque_at(records, omq_log_record_search(records, position - 1));
    if (!record || record->position != position)
        return (uint32_t)e->mark.trimmed_time;
    return omq_edition_time(e, e->now - omq_ages_of(&e->log->ages, record, e->now));
}

static void append_waiting(struct omq_edition *e, struct omq_paged_feed *feed) {
    const struct omq_waiting_entry *waiting = omq_deque_at(&feed->waiting, 0);
    struct omq_page_note *note = omq_deque_at(&e->notes, feed->last.page.number - e->mark.first);
    if (feed->written == 0) {
        uint32_t time = time_of(e, waiting->position);
        feed->time = OMQ_MAX(feed->time, time);
    }
    note->position = feed->position = waiting->position;
    note->time = feed->time;
    if (feed->last.first_position == 0)
        feed->last.first_position = waiting->position;
    if (waiting->kind != OMQ_ENTRY_EVENT && feed->valued)
        feed->written_digest = UNKNOWN_DIGEST;
    struct omq_page_entry entry = {waiting->kind, waiting->position, feed->time,
                                   OMQ_BYTES(waiting->body->bytes, waiting->body->len)};
    if (entry.kind <= OMQ_ENTRY_VALUE)
        omq_observer_page(e->hop->observer, (struct omq_observation){e->utc},
                          feed->last.page.number, entry.body);
    if (append(&feed->last, &entry, &feed->written))
        omq_edition_pop(feed, &feed->waiting);
}

/* Even a feed that gets a snapshot is right in the end, since that is saved as wanted. */
static void save(struct omq_edition *e, struct omq_paged_feed *feed) {
    if (!omq_turns_flags(feed) && !e->replaying)
        feed->written_digest = feed->digest;
    omq_saved_put_feed(e, feed);
}

static bool has_outgrown_snapshot(const struct omq_paged_feed *feed) {
    return feed->grown >= SNAPSHOT_GROWTH && feed->grown > feed->snapshot.pages &&
           !omq_paged_is_behind(feed) && !omq_paged_has_ended(feed) && !feed->job;
}

void omq_page_writer_write_feed(struct omq_edition *e, struct omq_paged_feed *feed) {
    struct omq_stream_page *last = &feed->last;
    if (!can_grow(e, feed))
        open_page(e, feed);
    while (feed->waiting.len > 0 && last->data.len < OMQ_PAGE_ROOM)
        append_waiting(e, feed);
    if (feed->waiting.len == 0)
        omq_deque_free(&feed->waiting);
    last->page.version++;
    last->page.flags = omq_turns_flags(feed);
    last->page.data = omq_buf_view(&last->data);
    put_page(e, &last->page, &feed->key);
    last->open = last->data.len < OMQ_PAGE_ROOM;
    feed->wants_snapshot |= has_outgrown_snapshot(feed);
    save(e, feed);
}

bool omq_page_writer_start_snapshot(struct omq_edition *e, struct omq_paged_feed *feed) {
    const struct omq_tenant *tenant = omq_tenant_find(e->log->tenants, feed->space->id);
    if (e->replaying || e->work <= 0 || feed->space->jobs >= MAX_JOBS)
        return false;
    struct omq_snapshot_job *job = feed->job = omq_alloc(1, sizeof *job);
    size_t count = tenant && (feed->query || feed->values > 0) ? tenant->retained.len : 0;
    feed->digest = 0;
    for (size_t i = 0; i < count; i++) {
        struct omq_log_record *value = omq_deque_at(&tenant->retained, i);
        if (value->replaced || !omq_route_belongs(feed, value->event))
            continue;
        value->holders++;
        omq_deque_push(&job->values, value);
        feed->digest += omq_route_digest(value);
    }
    e->work -= (int64_t)(count / VALUES_PER_WORK);
    job->position = e->routed;
    job->time = omq_edition_time(e, e->now);
    job->empty = job->values.len == 0;
    feed->values = job->values.len;
    feed->valued |= !job->empty;
    feed->wants_snapshot = false;
    feed->grown = 0;
    feed->space->jobs++;
    return true;
}

void omq_page_writer_write_snapshot(struct omq_edition *e, struct omq_paged_feed *feed) {
    struct omq_snapshot_job *job = feed->job;
    struct omq_feed_key key = omq_feed_key_of_snapshots(&feed->key);
    struct omq_stream_page to = {{e->mark.edition, add_note(e, feed, true), 1}};
    if (job->pages++ == 0) {
        job->first_page = to.page.number;
        append(&to, &(struct omq_page_entry){OMQ_ENTRY_SNAPSHOT, job->position, job->time},
               &job->written);
    }
    while (job->values.len > 0 && to.data.len < OMQ_PAGE_ROOM) {
        const struct omq_log_record *value = omq_deque_at(&job->values, 0);
        struct omq_page_entry entry = {OMQ_ENTRY_VALUE, value->position, job->time,
                                       value->event->whole};
        if (append(&to, &entry, &job->written))
            omq_log_record_release(omq_deque_pop(&job->values));
    }
    to.page.flags = job->values.len > 0 ? OMQ_PAGE_MORE : 0;
    to.page.before = job->first_page;
    to.page.data = omq_buf_view(&to.data);
    put_page(e, &to.page, &key);
    omq_buf_free(&to.data);
    if (job->values.len == 0) {
        feed->snapshot =
            (struct omq_snapshot){job->position, job->first_page, job->pages, job->empty};
        omq_edition_drop_job(feed);
    }
    save(e, feed);
}
