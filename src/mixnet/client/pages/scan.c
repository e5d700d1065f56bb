#include "mixnet/client/pages/scan.h"

/* Reading so many pages too early costs no longer than asking which to start at. */
#define NEAR 4
#define MAX_PROBES (2 * 64)
#define KEPT_BUFFER (64 * OMQ_KIB)

static void unplace(struct omq_scan *s) {
    omq_buf_free(&s->stream);
    s->placed = false;
    s->read = s->offset = 0;
}

void omq_scan_stop(struct omq_scan *s) {
    unplace(s);
    s->list = NULL;
}

void omq_scan_start(struct omq_scan *s, struct omq_page_list *list, uint64_t after,
                    uint32_t since) {
    unplace(s);
    *s = (struct omq_scan){list, after, since, .safe = UINT64_MAX};
}

void omq_scan_start_at(struct omq_scan *s, struct omq_page_list *list, uint64_t page) {
    omq_scan_start(s, list, list->cache->bulletin.trimmed, 0);
    s->placed = true;
    s->page = page;
}

void omq_scan_start_snapshot(struct omq_scan *s, struct omq_page_list *list, uint64_t page) {
    omq_scan_start_at(s, list, page);
    s->is_snapshot = true;
    s->snapshot = page;
}

void omq_scan_skip_lost(struct omq_scan *s) {
    omq_scan_start(s, s->list, s->list->cache->bulletin.trimmed, s->since);
}

/* --- Finding the first page --- */

/* The start is from `low` to just before `high`. */
struct bounds {
    size_t low, high;
};

/* The ends come first, since a start is mostly near one; then the middle, and points between. */
static size_t list_probes(size_t out[static MAX_PROBES], struct bounds b) {
    size_t count = 0;
    out[count++] = b.high - 1;
    out[count++] = b.low + 1;
    for (size_t step = (b.high - b.low) / 2; step > 1; step /= 2) {
        out[count++] = b.high - step;
        out[count++] = b.low + step;
    }
    return count;
}

/* The page before the hint, if the search has yet to look at it; otherwise 0. */
static size_t hinted(const struct omq_scan *s, struct bounds b) {
    size_t index = omq_page_list_find(s->list, s->hint);
    return index > b.low + 1 && index <= b.high ? index - 1 : 0;
}

/* One step of the search, by the most central page that is held. */
static bool narrow_once(struct omq_scan *s, struct bounds *b) {
    size_t probes[MAX_PROBES], count = list_probes(probes, *b), len = omq_page_list_len(s->list);
    size_t hint = hinted(s, *b);
    for (size_t i = !hint; i <= count; i++) {
        size_t index = i == 0 ? hint : probes[(i + 1) % count];
        const struct omq_listed_page *page = omq_page_list_at(s->list, index);
        if (omq_page_list_len(s->list) != len) {
            *b = (struct bounds){0, omq_page_list_len(s->list)};
            return true;
        }
        if (page->version) {
            bool early = page->before <= s->through || page->before_time < s->since;
            *(early ? &b->low : &b->high) = index;
            return true;
        }
    }
    return false;
}

static struct bounds narrow(struct omq_scan *s) {
    struct bounds b = {0, omq_page_list_len(s->list)};
    while (b.high - b.low > 1 && narrow_once(s, &b))
        continue;
    return b;
}

static bool place(struct omq_scan *s) {
    struct bounds b = narrow(s);
    s->placed = b.high - b.low <= 1;
    if (!s->placed && b.high - b.low <= NEAR) {
        const struct omq_listed_page *low = omq_page_list_at(s->list, b.low);
        s->placed = low && low->version;
    }
    const struct omq_listed_page *page = omq_page_list_at(s->list, b.low);
    s->page = page ? page->number : s->list->listed;
    return s->placed;
}

size_t omq_scan_index(struct omq_scan *s) {
    return s->placed ? omq_page_list_find(s->list, s->page) : narrow(s).low;
}

bool omq_scan_choose(struct omq_scan *s, struct omq_page_choice *choice) {
    size_t probes[MAX_PROBES];
    if (!s->list)
        return false;
    struct bounds b = s->placed ? (struct bounds){0} : narrow(s);
    if (hinted(s, b))
        return omq_page_list_choose(s->list, hinted(s, b), choice);
    size_t count = b.high - b.low > 1 ? list_probes(probes, b) : 0;
    for (size_t i = 0; i < count; i++)
        if (omq_page_list_offer(s->list, probes[i], choice))
            return true;
    return omq_page_list_choose(s->list, s->placed ? omq_scan_index(s) : b.low, choice);
}

/* --- Reading --- */

/* A page may start inside an entry that the scan did not see begin, or that was abandoned. */
static void append(struct omq_scan *s, const struct omq_page *page) {
    omq_buf_drop(&s->stream, s->read);
    s->read = 0;
    if (s->offset == 0 && page->resumes == 0)
        s->stream.len = 0;
    if (s->stream.len == 0 && s->stream.cap > KEPT_BUFFER)
        omq_buf_free(&s->stream);
    if (s->stream.len == 0)
        s->offset = OMQ_MAX(s->offset, page->resumes);
    if (s->offset < page->data.len)
        omq_buf_put(&s->stream, page->data.data + s->offset, page->data.len - s->offset);
    s->offset = page->data.len;
}

static enum omq_scan_state end_of_feed(struct omq_scan *s, uint8_t flags) {
    if (flags & (OMQ_PAGE_MORE | OMQ_PAGE_ENDED))
        return OMQ_SCAN_WAITING;
    if (!s->is_snapshot)
        s->through = OMQ_MAX(s->through, s->list->cache->bulletin.head);
    return OMQ_SCAN_END;
}

/* Takes a step through the pages, and gives OMQ_SCAN_ENTRY if there may be another. */
static enum omq_scan_state take_more(struct omq_scan *s) {
    struct omq_page_list *list = s->list;
    size_t index = omq_page_list_find(list, s->page);
    const struct omq_listed_page *at = omq_page_list_at(list, index);
    uint8_t buffer[OMQ_PAGE_LEN];
    struct omq_page page;
    if (!at)
        return end_of_feed(s, list->registered ? OMQ_PAGE_ENDED : 0);
    if (!at->version)
        return OMQ_SCAN_WAITING;
    if (s->is_snapshot && at->before != s->snapshot)
        return OMQ_SCAN_LOST;
    s->page = at->number;
    if (s->offset < at->len) {
        if (omq_page_list_load(list, index, &page, buffer))
            append(s, &page);
        return OMQ_SCAN_ENTRY;
    }
    if (!omq_page_list_is_current(list, at))
        return OMQ_SCAN_WAITING;
    uint8_t flags = at->flags;
    at = s->is_snapshot && !(flags & OMQ_PAGE_MORE) ? NULL : omq_page_list_at(list, index + 1);
    if (!at)
        return end_of_feed(s, flags);
    if (!at->version)
        return OMQ_SCAN_WAITING;
    s->page = at->number;
    s->offset = 0;
    return OMQ_SCAN_ENTRY;
}

static bool is_lost(struct omq_scan *s) {
    const struct omq_bulletin *b = &s->list->cache->bulletin;
    if (s->is_snapshot)
        return s->page < b->first;
    if (s->through >= b->trimmed || s->since > b->trimmed_time)
        s->safe = s->list->drops;
    if (s->placed && s->page < b->first)
        unplace(s);
    return s->safe != s->list->drops;
}

enum omq_scan_state omq_scan_peek(struct omq_scan *s, struct omq_page_entry *out) {
    enum omq_scan_state state = OMQ_SCAN_ENTRY;
    omq_page_list_refresh(s->list);
    if (is_lost(s))
        return OMQ_SCAN_LOST;
    if (!s->placed && !place(s))
        return OMQ_SCAN_WAITING;
    while (state == OMQ_SCAN_ENTRY) {
        struct omq_reader r = omq_reader_of(omq_buf_view(&s->stream));
        omq_reader_take(&r, s->read);
        enum omq_err err = omq_page_entry_read(&r, out);
        bool wanted = s->is_snapshot || (out->position > s->through && out->time >= s->since);
        if (err != OMQ_ERR_MALFORMED && out->position > 0 && !s->is_snapshot)
            s->through = OMQ_MAX(s->through, out->position - 1);
        s->peeked = s->stream.len - r.left;
        if (!err && wanted)
            return OMQ_SCAN_ENTRY;
        if (err == OMQ_ERR_NOT_FOUND)
            state = take_more(s);
        else
            s->read = err ? s->stream.len : s->peeked;
    }
    return state;
}

/* An event is the last entry of its position. */
void omq_scan_pop(struct omq_scan *s, const struct omq_page_entry *entry) {
    s->read = s->peeked;
    if (entry->kind != OMQ_ENTRY_ERASE && !s->is_snapshot)
        s->through = entry->position;
}

void omq_merge_add(struct omq_merge *merge, struct omq_scan *s) {
    struct omq_page_entry entry;
    enum omq_scan_state state = omq_scan_peek(s, &entry);
    if (state == OMQ_SCAN_LOST)
        merge->lost = s;
    if (s->through < merge->through ||
        (s->through == merge->through && !merge->next && state == OMQ_SCAN_ENTRY)) {
        merge->through = s->through;
        merge->next = state == OMQ_SCAN_ENTRY ? s : NULL;
        merge->entry = state == OMQ_SCAN_ENTRY ? entry : merge->entry;
    }
}
