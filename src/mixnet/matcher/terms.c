#include "mixnet/matcher/terms.h"

#include "event/event.h"

/* Replies that are still on their way may be in one of these last terms. */
#define RECENT 5

struct marker {
    uint64_t position;
    struct omq_term term;
    uint64_t max_event;
    bool in_log; /* otherwise it was found among the retained values */
};

static bool read_marker(struct marker *out, const struct omq_stored_record *record) {
    struct omq_event event;
    if (omq_event_parse(&event, record->event) != OMQ_OK)
        return false;
    struct omq_reader r = omq_reader_of(event.body);
    *out = (struct marker){record->position, {omq_load_u64(event.id)}, omq_reader_u32(&r)};
    out->term.start = omq_reader_u64(&r);
    return omq_reader_done(&r) && out->max_event <= OMQ_MAX_EVENT;
}

/* The record points into `bytes`, and the slot is the event's id. */
static struct omq_stored_record record_of(const struct marker *marker, struct omq_buf *bytes) {
    struct omq_event event = {.flags = OMQ_EVENT_RETAIN};
    omq_store_u64(event.id, marker->term.id);
    omq_store_u64(event.slot, marker->term.id);
    omq_event_write_header(bytes, &event, NULL, 0);
    omq_buf_u32(bytes, (uint32_t)marker->max_event);
    omq_buf_u64(bytes, marker->term.start);
    return (struct omq_stored_record){marker->position, 0, OMQ_TERMS_SPACE, omq_buf_view(bytes)};
}

static void retain(const struct omq_terms *terms, uint64_t id,
                   const struct omq_stored_record *record) {
    uint8_t slot[OMQ_ID_LEN] = {0};
    omq_store_u64(slot, id);
    terms->store.retain(terms->store.ctx, slot, record);
}

/* A term with no event goes first, so that a matcher which keeps crashing pushes few others out. */
static void make_room(struct omq_terms *terms, uint64_t position) {
    struct omq_term *all = terms->marked.terms;
    size_t index = 0;
    for (size_t i = OMQ_MAX_TERMS - RECENT; i-- > 0;)
        if (all[i].start == all[i + 1].start)
            index = i;
    retain(terms, all[index].id, &(struct omq_stored_record){position, 0, OMQ_TERMS_SPACE});
    memmove(all + index, all + index + 1, (--terms->marked.count - index) * sizeof *all);
}

static void push(struct omq_terms *terms, const struct marker *marker) {
    struct omq_buf bytes = {0};
    struct omq_stored_record record = record_of(marker, &bytes);
    if (marker->in_log)
        retain(terms, marker->term.id, &record);
    if (terms->marked.count == OMQ_MAX_TERMS)
        make_room(terms, marker->position);
    terms->marked.terms[terms->marked.count++] = marker->term;
    terms->max_event = OMQ_MAX(terms->max_event, marker->max_event);
    omq_buf_free(&bytes);
}

static void add(struct omq_terms *terms, const struct marker *marker) {
    const struct omq_lineage *marked = &terms->marked;
    if (marked->count == 0 && marker->in_log)
        push(terms, &(struct marker){marker->position, {terms->log, 0}, .in_log = true});
    if (omq_lineage_find(marked, marker->term.id) == marked->count &&
        (marked->count == 0 || marker->term.start >= marked->terms[marked->count - 1].start))
        push(terms, marker);
}

static void take(struct omq_terms *terms, const struct marker *marker) {
    if (terms->log)
        add(terms, marker);
    else
        omq_heap_push(&terms->replayed, marker->position, marker->term.start,
                      omq_dup(marker, sizeof *marker));
}

void omq_terms_restore(struct omq_terms *terms, const struct omq_stored_record *retained) {
    struct marker marker;
    if (read_marker(&marker, retained))
        take(terms, &marker);
}

void omq_terms_follow(struct omq_terms *terms, const struct omq_stored_record *record,
                      uint64_t head) {
    struct marker marker;
    if (!read_marker(&marker, record))
        return;
    marker.term.start = head + 1;
    marker.in_log = true;
    take(terms, &marker);
}

void omq_terms_fork(struct omq_terms *terms, const struct omq_stored_record *record,
                    uint64_t head) {
    uint8_t hash[OMQ_HASH_LEN];
    omq_sha256(hash, record->event);
    struct omq_term term = {omq_load_u64(hash) ^ record->position, head + 1};
    take(terms, &(struct marker){record->position, term, terms->max_event, true});
}

/* For what it still holds, the log is believed and not the retained values. */
void omq_terms_ready(struct omq_terms *terms, uint64_t log, uint64_t trimmed) {
    terms->log = log;
    for (struct marker *marker; (marker = omq_heap_pop(&terms->replayed, UINT64_MAX));) {
        if (marker->in_log)
            marker->term.start = OMQ_MAX(marker->term.start, trimmed + 1);
        if (marker->in_log || marker->position <= trimmed)
            add(terms, marker);
        free(marker);
    }
}

void omq_terms_begin(struct omq_terms *terms, uint64_t id, uint64_t max_event) {
    struct omq_buf bytes = {0};
    terms->max_event = OMQ_MAX(terms->max_event, max_event);
    struct omq_stored_record record =
        record_of(&(struct marker){0, {id}, terms->max_event}, &bytes);
    terms->store.append(terms->store.ctx, &record);
    omq_buf_free(&bytes);
}

uint64_t omq_terms_current(const struct omq_terms *terms) {
    return terms->marked.count ? terms->marked.terms[terms->marked.count - 1].id : terms->log;
}

void omq_terms_write(struct omq_buf *out, const struct omq_terms *terms) {
    const struct omq_lineage unmarked = {1, {{terms->log, 0}}};
    omq_lineage_write(out, terms->marked.count ? &terms->marked : &unmarked);
}

void omq_terms_clear(struct omq_terms *terms) {
    while (terms->replayed.len > 0)
        free(omq_heap_pop(&terms->replayed, UINT64_MAX));
    omq_heap_free(&terms->replayed);
}
