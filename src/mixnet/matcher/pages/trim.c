#include "mixnet/matcher/pages/trim.h"

#include "mixnet/matcher/pages/saved.h"
#include "mixnet/matcher/pages/turns.h"

#define LOOK_AHEAD 4096 /* pages */
#define FEED_STEP 64    /* pages that go in a round while there are too many feeds */

uint64_t omq_trim_hard_limit(const struct omq_edition *e) {
    return omq_edition_page_limit(e) / 4 * 5;
}

static const struct omq_page_note *note_of(const struct omq_edition *e, uint64_t number) {
    return omq_deque_at(&e->notes, number - e->mark.first);
}

static void follow_log(struct omq_edition *e) {
    const struct omq_log_record *oldest = omq_deque_at(&e->log->records, 0);
    omq_time age = e->log->tenants->limits.min_age;
    if (e->log->trimmed <= e->mark.trimmed)
        return;
    if (oldest)
        age = OMQ_MAX(age, omq_ages_of(&e->log->ages, oldest, e->now));
    uint32_t time = omq_edition_time(e, omq_time_since(e->now, age));
    e->mark.trimmed = e->log->trimmed;
    e->mark.trimmed_time = OMQ_MAX(e->mark.trimmed_time, time);
}

/* Snapshots and empty pages never move `expired` by themselves, or an idle network would write
 * them again for ever. */
static void find_expired(struct omq_edition *e) {
    uint64_t limit = omq_edition_page_limit(e);
    for (; e->examined < e->mark.count; e->examined++) {
        const struct omq_page_note *note = note_of(e, e->examined);
        if (note->position > e->log->trimmed)
            break;
        if (note->position > 0)
            e->expired = e->examined + 1;
    }
    if (e->notes.len > limit)
        e->expired = OMQ_MAX(e->expired, e->mark.count - limit);
    if (HASH_COUNT(e->feeds) > limit / 4)
        e->expired = OMQ_MAX(e->expired, OMQ_MIN(e->mark.first + FEED_STEP, e->mark.count));
    e->examined = OMQ_MAX(e->examined, e->expired);
}

static bool is_needed(const struct omq_page_note *note, uint64_t number,
                      struct omq_snapshot snapshot) {
    if (note->snapshot)
        return snapshot.pages > 0 && number >= snapshot.first_page;
    return note->position > snapshot.position;
}

/* Whether a page may go. If not, its feed is given what would let it. */
static bool prepare(struct omq_edition *e, uint64_t number) {
    const struct omq_page_note *note = note_of(e, number);
    struct omq_paged_feed *feed = note->feed;
    const struct omq_snapshot_job *job = feed->job;
    if (omq_paged_has_ended(feed))
        return true;
    bool has_values = feed->values > 0 || (feed->snapshot.pages > 0 && !feed->snapshot.empty);
    bool in_job = job && note->snapshot && job->pages > 0 && number >= job->first_page;
    bool needed = in_job || (has_values && is_needed(note, number, feed->snapshot));
    bool is_last = feed->last.page.version && feed->last.page.number == number &&
                   (feed->query || feed->waiting.len > 0);
    feed->wants_snapshot |= needed && !job;
    feed->wants_page |= is_last;
    omq_turns_wake(e, feed);
    return !needed && !is_last;
}

static void drop_first(struct omq_edition *e) {
    struct omq_page_note *note = omq_deque_pop(&e->notes);
    struct omq_paged_feed *feed = note->feed;
    e->mark.trimmed = OMQ_MAX(e->mark.trimmed, note->position);
    e->mark.trimmed_time = OMQ_MAX(e->mark.trimmed_time, note->time);
    if (feed->last.page.version && feed->last.page.number == e->mark.first) {
        omq_buf_free(&feed->last.data);
        feed->last = (struct omq_stream_page){0};
    }
    if (feed->job && feed->job->pages > 0 && feed->job->first_page == e->mark.first) {
        omq_edition_drop_job(feed);
        feed->wants_snapshot = true;
    }
    e->mark.first++;
    feed->pages--;
    free(note);
    omq_turns_wake(e, feed);
    omq_saved_release(e, feed);
}

void omq_trim_pages(struct omq_edition *e) {
    uint64_t before = e->mark.first;
    follow_log(e);
    find_expired(e);
    while (e->mark.first < e->expired &&
           (prepare(e, e->mark.first) || e->notes.len > omq_trim_hard_limit(e)))
        drop_first(e);
    for (uint64_t n = e->mark.first; n < OMQ_MIN(e->expired, e->mark.first + LOOK_AHEAD); n++)
        prepare(e, n);
    if (e->mark.first != before)
        omq_saved_erase_notes(e, before, e->mark.first);
}
