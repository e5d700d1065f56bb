#include "mixnet/pages/copy.h"

#include "base/deque.h"

#define LEAST_VIEWS 4
#define MAX_VIEWS 1024
#define MAX_KEPT_ROWS ((size_t)32768) /* that only earlier views have */

/* The latest bulletin, at key 0; each block's `held` and listings; and each page as an omq_row. */
enum table { BULLETIN, BLOCKS, ROWS };

struct block {
    uint8_t held[OMQ_PAGE_BLOCK / 8]; /* a bit for each page that is stored in its listed version */
    bool unsaved;
};

struct omq_page_copy {
    struct omq_page_store store;
    struct omq_catalogue catalogue;
    struct omq_page_table *recent;
    struct omq_buf blocks;
    uint64_t first_block;
    uint64_t first, held; /* it holds so many pages from that one on */
    uint64_t stored_from; /* earlier pages are erased */
    bool uncommitted, skips_idle;
    struct omq_buf unsaved, grown; /* of block and page numbers */

    struct omq_deque views;
    omq_time keep;
    size_t filled, kept_rows;
    uint64_t resets, commits;
};

static struct block *block_of(const struct omq_page_copy *c, uint64_t number) {
    return (struct block *)c->blocks.data + (number / OMQ_PAGE_BLOCK - c->first_block);
}

bool omq_page_copy_has(const struct omq_page_copy *c, uint64_t number) {
    return number >= c->first && number < c->catalogue.count &&
           block_of(c, number)->held[number % OMQ_PAGE_BLOCK / 8] >> number % 8 & 1;
}

static void note_change(struct omq_page_copy *c, uint64_t number) {
    if (!block_of(c, number)->unsaved)
        omq_buf_u64(&c->unsaved, number - number % OMQ_PAGE_BLOCK);
    block_of(c, number)->unsaved = true;
}

static void set_held(struct omq_page_copy *c, uint64_t number, bool held) {
    if (held == omq_page_copy_has(c, number))
        return;
    block_of(c, number)->held[number % OMQ_PAGE_BLOCK / 8] ^= (uint8_t)(1 << number % 8);
    c->held = held ? c->held + 1 : c->held - 1;
    note_change(c, number);
}

static bool is_recent(const struct omq_page_copy *c, uint64_t number) {
    return c->catalogue.count - number <= OMQ_TABLE_ROWS;
}

void omq_page_view_assign(struct omq_page_view *to, const struct omq_page_view *from) {
    struct omq_page_table *old = to->recent;
    *to = from ? *from : (struct omq_page_view){0};
    omq_page_table_hold(to->recent);
    omq_page_table_release(old);
}

bool omq_page_view_is_within(const struct omq_page_view *view, omq_time age, omq_time now) {
    return view->commits > 0 && omq_time_since(now, view->committed_at) <= age;
}

uint64_t omq_page_view_recent_from(const struct omq_page_view *view) {
    const struct omq_bulletin *b = &view->bulletin;
    return b->count - OMQ_MIN(b->count - b->first, OMQ_TABLE_ROWS);
}

static void drop_oldest_view(struct omq_page_copy *c) {
    struct omq_page_view *view = omq_deque_pop(&c->views);
    c->kept_rows -= view->filled;
    omq_page_view_assign(view, NULL);
    free(view);
}

static void forget(struct omq_page_copy *c) {
    while (c->views.len > 0)
        drop_oldest_view(c);
    omq_deque_free(&c->views);
    omq_page_table_release(c->recent);
    omq_catalogue_free(&c->catalogue);
    omq_buf_free(&c->blocks);
    omq_buf_free(&c->unsaved);
    omq_buf_free(&c->grown);
    *c = (struct omq_page_copy){.store = c->store,
                                .keep = c->keep,
                                .skips_idle = c->skips_idle,
                                .resets = c->resets + 1,
                                .commits = c->commits};
}

static void start_at(struct omq_page_copy *c, uint64_t edition, uint64_t from) {
    forget(c);
    omq_catalogue_reset(&c->catalogue, edition, from);
    c->first = c->catalogue.base;
    c->first_block = c->first / OMQ_PAGE_BLOCK;
}

void omq_page_copy_reset_at(struct omq_page_copy *c, uint64_t edition, uint64_t from) {
    start_at(c, edition, from);
    for (enum table table = BULLETIN; table <= ROWS; table++)
        c->store.erase(c->store.ctx, table, 0, OMQ_STORE_END);
}

void omq_page_copy_reset(struct omq_page_copy *c, uint64_t edition) {
    omq_page_copy_reset_at(c, edition, 0);
}

void omq_page_copy_free(struct omq_page_copy *c) {
    if (c)
        forget(c);
    free(c);
}

struct omq_catalogue *omq_page_copy_catalogue(struct omq_page_copy *c) {
    return &c->catalogue;
}

static const struct omq_page_view *last_view(const struct omq_page_copy *c) {
    return c->views.len > 0 ? omq_deque_at(&c->views, c->views.len - 1) : NULL;
}

const struct omq_bulletin *omq_page_copy_bulletin(const struct omq_page_copy *c) {
    return last_view(c) ? &last_view(c)->bulletin : NULL;
}

const struct omq_page_view *omq_page_copy_latest(const struct omq_page_copy *c) {
    return c->uncommitted ? NULL : last_view(c);
}

const struct omq_page_view *omq_page_copy_view(const struct omq_page_copy *c, uint64_t edition,
                                               uint64_t serial) {
    for (size_t i = c->views.len; i-- > 0;) {
        const struct omq_page_view *view = omq_deque_at(&c->views, i);
        if (view->bulletin.edition == edition && view->bulletin.serial == serial)
            return view;
    }
    return NULL;
}

void omq_page_copy_keep(struct omq_page_copy *c, omq_time duration) {
    c->keep = duration;
}

void omq_page_copy_skip_idle(struct omq_page_copy *c) {
    c->skips_idle = true;
}

struct omq_page_counts omq_page_copy_counts(const struct omq_page_copy *c) {
    return (struct omq_page_counts){c->held, c->catalogue.count - c->first - c->held};
}

size_t omq_page_copy_backlog(const struct omq_page_copy *c) {
    return c->store.backlog(c->store.ctx);
}

bool omq_page_copy_find_missing(const struct omq_page_copy *c, uint64_t before, uint64_t *number) {
    if (omq_page_copy_counts(c).missing == 0)
        return false;
    for (uint64_t n = OMQ_MIN(before, c->catalogue.count); n-- > c->first;) {
        if (block_of(c, n)->held[n % OMQ_PAGE_BLOCK / 8] == UINT8_MAX) {
            n -= n % 8;
        } else if (!omq_page_copy_has(c, n)) {
            *number = n;
            return true;
        }
    }
    return false;
}

const struct omq_row *omq_page_copy_row(struct omq_page_copy *c, uint64_t number) {
    const struct omq_row *row = omq_page_table_get(c->recent, number % OMQ_TABLE_ROWS, number);
    if (row)
        return row;
    struct omq_bytes stored = c->store.get(c->store.ctx, ROWS, number);
    return stored.len == sizeof *row ? (const struct omq_row *)stored.data : NULL;
}

bool omq_page_copy_list(struct omq_page_copy *c, uint64_t number, struct omq_listing listing) {
    uint8_t before = omq_catalogue_at(&c->catalogue, number).version;
    bool is_final = before > 0 && !is_recent(c, number);
    if ((is_final && listing.version > before) ||
        !omq_catalogue_set(&c->catalogue, number, listing))
        return false;
    if (number < c->catalogue.base || listing.version <= before)
        return true;
    if (before == 0 && number % OMQ_PAGE_BLOCK == 0)
        omq_buf_extend(&c->blocks, sizeof(struct block));
    if (omq_page_copy_has(c, number))
        c->store.erase(c->store.ctx, ROWS, number, number + 1);
    set_held(c, number, false);
    note_change(c, number);
    if (is_recent(c, number))
        omq_page_table_set(&c->recent, number % OMQ_TABLE_ROWS, number, NULL);
    c->uncommitted = true;
    return true;
}

bool omq_page_copy_fill(struct omq_page_copy *c, uint64_t number,
                        const uint8_t page[static OMQ_PAGE_LEN]) {
    uint8_t listed = omq_catalogue_at(&c->catalogue, number).version;
    struct omq_row row;
    if (number < c->first || listed == 0 || listed != omq_page_version(page) ||
        omq_page_copy_has(c, number))
        return false;
    memcpy(row.page, page, OMQ_PAGE_LEN);
    omq_sha256(row.hash, OMQ_BYTES(page, OMQ_PAGE_LEN));
    c->store.put(c->store.ctx, ROWS, number, OMQ_BYTES(&row, sizeof row));
    set_held(c, number, true);
    if (is_recent(c, number)) {
        omq_page_table_set(&c->recent, number % OMQ_TABLE_ROWS, number, &row);
        c->filled++;
    }
    return true;
}

void omq_page_copy_put(struct omq_page_copy *c, uint64_t number, uint16_t tag,
                       const uint8_t page[static OMQ_PAGE_LEN]) {
    OMQ_ASSERT(omq_page_copy_list(c, number, (struct omq_listing){tag, omq_page_version(page)}));
    omq_page_copy_fill(c, number, page);
}

void omq_page_copy_save(struct omq_page_copy *c) {
    const struct omq_catalogue *catalogue = &c->catalogue;
    uint8_t item[OMQ_PAGE_BLOCK / 8 + OMQ_PAGE_BLOCK * OMQ_LISTING_LEN];
    for (size_t at = 0; at < c->unsaved.len; at += sizeof(uint64_t)) {
        uint64_t from = omq_load_u64(c->unsaved.data + at);
        if (from < catalogue->base)
            continue;
        struct block *block = block_of(c, from);
        size_t len = OMQ_MIN(catalogue->count - from, OMQ_PAGE_BLOCK) * OMQ_LISTING_LEN;
        memcpy(item, block->held, sizeof block->held);
        memcpy(item + sizeof block->held,
               catalogue->listings.data + (from - catalogue->base) * OMQ_LISTING_LEN, len);
        c->store.put(c->store.ctx, BLOCKS, from / OMQ_PAGE_BLOCK,
                     OMQ_BYTES(item, sizeof block->held + len));
        block->unsaved = false;
    }
    c->unsaved.len = 0;
}

static void trim(struct omq_page_copy *c, uint64_t first) {
    for (; c->first < first; c->first++) {
        c->held -= omq_page_copy_has(c, c->first);
        if (omq_page_table_get(c->recent, c->first % OMQ_TABLE_ROWS, c->first))
            omq_page_table_set(&c->recent, c->first % OMQ_TABLE_ROWS, c->first, NULL);
    }
    uint64_t block = first / OMQ_PAGE_BLOCK;
    if (block == c->first_block)
        return;
    c->store.erase(c->store.ctx, BLOCKS, c->first_block, block);
    omq_buf_drop(&c->blocks, (block - c->first_block) * sizeof(struct block));
    c->first_block = block;
}

static bool keeps_oldest_view(const struct omq_page_copy *c, omq_time now) {
    const struct omq_page_view *next = omq_deque_at(&c->views, 1);
    if (!next)
        return true;
    return c->keep > 0 && c->views.len <= MAX_VIEWS && c->kept_rows <= MAX_KEPT_ROWS &&
           (c->views.len <= LEAST_VIEWS || omq_time_since(now, next->committed_at) < c->keep);
}

/* A stripe of an earlier view needs the pages that have been trimmed since. */
static void add_view(struct omq_page_copy *c, const struct omq_bulletin *bulletin,
                     const uint8_t *bytes, omq_time now) {
    struct omq_page_view *view = omq_alloc(1, sizeof *view);
    *view = (struct omq_page_view){.bulletin = *bulletin,
                                   .recent = omq_page_table_hold(c->recent),
                                   .resets = c->resets,
                                   .commits = c->commits,
                                   .committed_at = now,
                                   .filled = c->filled};
    memcpy(view->bytes, bytes, OMQ_BULLETIN_LEN);
    omq_deque_push(&c->views, view);
    c->kept_rows += c->filled;
    c->filled = 0;
    c->uncommitted = false;
    while (!keeps_oldest_view(c, now))
        drop_oldest_view(c);
    const struct omq_page_view *oldest = omq_deque_at(&c->views, 0);
    if (oldest->bulletin.first > c->stored_from)
        c->store.erase(c->store.ctx, ROWS, c->stored_from, oldest->bulletin.first);
    c->stored_from = oldest->bulletin.first;
}

bool omq_page_copy_commit(struct omq_page_copy *c, struct omq_bytes bytes, omq_time now) {
    struct omq_bulletin bulletin;
    if (omq_bulletin_parse(&bulletin, bytes) != OMQ_OK ||
        bulletin.edition != c->catalogue.edition || bulletin.count != c->catalogue.count ||
        bulletin.first < c->first || !omq_bulletin_fits(&bulletin, &c->catalogue))
        return false;
    if (!c->skips_idle || !omq_page_copy_latest(c) || bulletin.first != c->first)
        c->store.put(c->store.ctx, BULLETIN, 0, bytes);
    trim(c, bulletin.first);
    omq_page_copy_save(c);
    c->commits++;
    add_view(c, &bulletin, bytes.data, now);
    return true;
}

struct omq_page_changes omq_page_copy_changes(struct omq_page_copy *c,
                                              const struct omq_page_view *since) {
    const struct omq_page_view *latest = last_view(c);
    uint64_t from = omq_page_view_recent_from(since);
    c->grown.len = 0;
    for (size_t i = 0;
         (i = omq_page_table_next_change(since->recent, latest->recent, i)) < OMQ_TABLE_ROWS; i++) {
        uint64_t number = from + (i - from) % OMQ_TABLE_ROWS;
        const struct omq_row *old = omq_page_table_get(since->recent, i, number);
        if (number < since->bulletin.count && omq_catalogue_at(&c->catalogue, number).version >
                                                  (old ? omq_page_version(old->page) : 0))
            omq_buf_put(&c->grown, &number, sizeof number);
    }
    return (struct omq_page_changes){since->bulletin.count, (const uint64_t *)c->grown.data,
                                     c->grown.len / sizeof(uint64_t)};
}

/* What is out of place is skipped, and the catalogue then does not fit its bulletin. */
static void load_block(void *arg, uint64_t key, struct omq_bytes value) {
    struct omq_page_copy *c = arg;
    struct omq_reader r = omq_reader_of(value);
    struct block block = {0};
    omq_reader_copy(&r, block.held, sizeof block.held);
    if (r.failed || key != c->first_block + c->blocks.len / sizeof block ||
        key * OMQ_PAGE_BLOCK != c->catalogue.count || r.left > OMQ_PAGE_BLOCK * OMQ_LISTING_LEN)
        return;
    for (size_t i = 0; r.left >= OMQ_LISTING_LEN; i++) {
        uint16_t tag = omq_reader_u16(&r);
        uint64_t number = c->catalogue.count;
        if (!omq_catalogue_set(&c->catalogue, number, (struct omq_listing){tag, omq_reader_u8(&r)}))
            return;
        if (i == 0)
            omq_buf_extend(&c->blocks, sizeof block);
        uint8_t bit = block.held[i / 8] & (uint8_t)(1 << i % 8);
        block_of(c, number)->held[i / 8] |= bit;
        c->held += bit != 0;
    }
}

static bool load(struct omq_page_copy *c, struct omq_bytes stored) {
    struct omq_page_view view = {0};
    if (omq_bulletin_parse(&view.bulletin, stored) != OMQ_OK)
        return false;
    memcpy(view.bytes, stored.data, OMQ_BULLETIN_LEN);
    start_at(c, view.bulletin.edition, view.bulletin.first);
    c->store.each(c->store.ctx, BLOCKS, load_block, c);
    if (!omq_bulletin_fits(&view.bulletin, &c->catalogue))
        return false;
    trim(c, view.bulletin.first);
    for (uint64_t n = omq_page_view_recent_from(&view); n < view.bulletin.count; n++) {
        if (!omq_page_copy_has(c, n))
            continue;
        const struct omq_row *row = omq_page_copy_row(c, n);
        if (!row || omq_page_version(row->page) != omq_catalogue_at(&c->catalogue, n).version)
            return false;
        omq_page_table_set(&c->recent, n % OMQ_TABLE_ROWS, n, row);
    }
    add_view(c, &view.bulletin, view.bytes, 0);
    return true;
}

struct omq_page_copy *omq_page_copy_new(struct omq_page_store store) {
    struct omq_page_copy *c = omq_alloc(1, sizeof *c);
    c->store = store;
    struct omq_bytes stored = store.get(store.ctx, BULLETIN, 0);
    if (stored.len > 0 && !load(c, stored))
        omq_page_copy_reset(c, 0);
    return c;
}
