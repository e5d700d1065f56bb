#include "mixnet/matcher/pages/saved.h"

#include "mixnet/matcher/pages/turns.h"

#define FORMAT 1

enum table { MARK = 16, FEEDS, NOTES };
enum flag { HAS_QUERY = 1, HAS_PAGE = 2, VALUED = 4, WANTS_SNAPSHOT = 8, SNAPSHOT_EMPTY = 16 };

#define MARK_FIELDS(m)                                                                             \
    {                                                                                              \
        &(m).edition, &(m).log, &(m).term, &(m).reached, &(m).head, &(m).paged, &(m).first,        \
            &(m).count, &(m).trimmed, &(m).run, &(m).trimmed_time, &(m).clock, &(m).utc            \
    }
#define FEED_FIELDS(f)                                                                             \
    {                                                                                              \
        &(f)->position, &(f)->last.page.number, &(f)->written_digest, &(f)->grown,                 \
            &(f)->snapshot.position, &(f)->snapshot.first_page, &(f)->snapshot.pages               \
    }

static void put(const struct omq_edition *e, enum table table, uint64_t key, struct omq_buf *row) {
    e->store.put(e->store.ctx, table, key, omq_buf_view(row));
    omq_buf_free(row);
}

void omq_saved_put_mark(const struct omq_edition *e) {
    const uint64_t *fields[] = MARK_FIELDS(e->mark);
    struct omq_buf row = {0};
    omq_buf_u8(&row, FORMAT);
    for (size_t i = 0; i < OMQ_COUNT(fields); i++)
        omq_buf_u64(&row, *fields[i]);
    put(e, MARK, 0, &row);
}

bool omq_saved_get_mark(struct omq_edition *e) {
    uint64_t *fields[] = MARK_FIELDS(e->mark);
    struct omq_reader r = omq_reader_of(e->store.get(e->store.ctx, MARK, 0));
    uint8_t version = omq_reader_u8(&r);
    for (size_t i = 0; i < OMQ_COUNT(fields); i++)
        *fields[i] = omq_reader_u64(&r);
    return version == FORMAT && omq_reader_done(&r) && e->mark.paged <= e->mark.head &&
           e->mark.head <= e->mark.reached;
}

void omq_saved_erase_mark(const struct omq_edition *e) {
    e->store.erase(e->store.ctx, MARK, 0, OMQ_STORE_END);
}

void omq_saved_put_feed(const struct omq_edition *e, const struct omq_paged_feed *feed) {
    const uint64_t *fields[] = FEED_FIELDS(feed);
    struct omq_buf row = {0};
    omq_buf_put(&row, feed->space->id, OMQ_ID_LEN);
    omq_buf_u32(&row, feed->name.generation);
    omq_buf_u64(&row, feed->name.token);
    omq_buf_put(&row, feed->key.bytes, OMQ_KEY_LEN);
    omq_buf_u8(&row, (uint8_t)((feed->query ? HAS_QUERY : 0) | (feed->valued ? VALUED : 0) |
                               (feed->last.page.version ? HAS_PAGE : 0) |
                               (omq_paged_needs_snapshot(feed) ? WANTS_SNAPSHOT : 0) |
                               (feed->snapshot.empty ? SNAPSHOT_EMPTY : 0)));
    omq_buf_u8(&row, feed->last.page.flags);
    omq_buf_u32(&row, feed->time);
    omq_buf_u32(&row, feed->query ? feed->query->until : 0);
    omq_buf_u64(&row, feed->query ? feed->query->registration : 0);
    omq_buf_u64(&row, OMQ_MIN(omq_turns_written(feed), OMQ_MAX(e->routed, feed->cursor)));
    for (size_t i = 0; i < OMQ_COUNT(fields); i++)
        omq_buf_u64(&row, *fields[i]);
    put(e, FEEDS, feed->row, &row);
}

void omq_saved_put_note(const struct omq_edition *e, uint64_t number) {
    const struct omq_page_note *note = omq_deque_at(&e->notes, number - e->mark.first);
    struct omq_buf row = {0};
    omq_buf_u64(&row, note->feed->row);
    omq_buf_u8(&row, note->snapshot);
    omq_buf_u64(&row, note->position);
    omq_buf_u32(&row, note->time);
    put(e, NOTES, number, &row);
}

void omq_saved_erase_notes(const struct omq_edition *e, uint64_t from, uint64_t to) {
    e->store.erase(e->store.ctx, NOTES, from, to);
}

void omq_saved_release(struct omq_edition *e, struct omq_paged_feed *feed) {
    if (!omq_edition_is_unused(feed))
        return;
    e->store.erase(e->store.ctx, FEEDS, feed->row, feed->row + 1);
    omq_edition_forget(e, feed);
}

void omq_saved_erase_all(struct omq_page_store store) {
    for (uint64_t table = 0; table <= NOTES; table++)
        store.erase(store.ctx, table, 0, OMQ_STORE_END);
}

struct loader {
    struct omq_edition *edition;
    struct omq_deque feeds; /* by row */
    bool failed;
};

static void load_feed(void *arg, uint64_t row, struct omq_bytes value) {
    struct loader *loader = arg;
    struct omq_edition *e = loader->edition;
    struct omq_reader r = omq_reader_of(value);
    uint8_t space[OMQ_ID_LEN] = {0};
    struct omq_feed_name name;
    struct omq_feed_key key = {0};
    omq_reader_copy(&r, space, sizeof space);
    name.generation = omq_reader_u32(&r);
    name.token = omq_reader_u64(&r);
    omq_reader_copy(&r, key.bytes, sizeof key.bytes);
    uint8_t flags = omq_reader_u8(&r);
    loader->failed |= omq_edition_find(e, space, name, flags & HAS_QUERY ? &key : NULL) != NULL;
    struct omq_paged_feed *feed = omq_edition_get(e, space, name, flags & HAS_QUERY ? &key : NULL);
    uint64_t *fields[] = FEED_FIELDS(feed);
    feed->row = e->rows = row;
    feed->valued = flags & VALUED;
    feed->wants_snapshot = flags & WANTS_SNAPSHOT;
    feed->snapshot.empty = flags & SNAPSHOT_EMPTY;
    feed->last.page.flags = omq_reader_u8(&r);
    feed->time = omq_reader_u32(&r);
    struct omq_paged_query query = {.until = omq_reader_u32(&r)};
    query.registration = omq_reader_u64(&r);
    if (feed->query)
        *feed->query = query;
    feed->cursor = omq_reader_u64(&r);
    for (size_t i = 0; i < OMQ_COUNT(fields); i++)
        *fields[i] = omq_reader_u64(&r);
    feed->last.page.version = (flags & HAS_PAGE) && feed->last.page.number >= e->mark.first;
    if (feed->last.page.version ? feed->last.page.flags == 0 : !feed->query)
        feed->cursor = OMQ_MAX(feed->cursor, e->mark.head);
    loader->failed |= !omq_reader_done(&r) || feed->cursor > e->mark.reached;
    omq_deque_push(&loader->feeds, feed);
}

static struct omq_paged_feed *find_row(const struct omq_deque *feeds, uint64_t row) {
    for (size_t low = 0, high = feeds->len; low < high;) {
        size_t middle = (low + high) / 2;
        struct omq_paged_feed *feed = omq_deque_at(feeds, middle);
        if (feed->row == row)
            return feed;
        if (feed->row < row)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

static void load_note(void *arg, uint64_t number, struct omq_bytes value) {
    struct loader *loader = arg;
    struct omq_edition *e = loader->edition;
    struct omq_reader r = omq_reader_of(value);
    struct omq_page_note note = {find_row(&loader->feeds, omq_reader_u64(&r))};
    note.snapshot = omq_reader_u8(&r);
    note.position = omq_reader_u64(&r);
    note.time = omq_reader_u32(&r);
    loader->failed |= !omq_reader_done(&r) || !note.feed || number != e->mark.first + e->notes.len;
    if (loader->failed)
        return;
    note.feed->pages++;
    omq_deque_push(&e->notes, omq_dup(&note, sizeof note));
}

bool omq_saved_load(struct omq_edition *e) {
    const struct omq_bulletin *last = omq_page_copy_bulletin(e->copy);
    struct loader loader = {e};
    if (!last || last->edition != e->mark.edition || last->first != e->mark.first ||
        last->count != e->mark.count)
        return false;
    e->store.each(e->store.ctx, FEEDS, load_feed, &loader);
    e->store.each(e->store.ctx, NOTES, load_note, &loader);
    omq_deque_free(&loader.feeds);
    return !loader.failed && e->mark.first + e->notes.len == e->mark.count;
}
