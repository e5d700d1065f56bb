#include "mixnet/client/log_view.h"

#define FORMAT 1

static void read_history(struct omq_reader *r, struct omq_log_history *out) {
    out->log = omq_reader_u64(r);
    out->head = omq_reader_u64(r);
    omq_lineage_read(r, &out->lineage);
}

void omq_log_view_load(struct omq_log_view *view, struct omq_bytes saved,
                       struct omq_cursor cursor) {
    struct omq_reader r = omq_reader_of(saved);
    uint8_t version = omq_reader_u8(&r);
    view->alias = omq_reader_u64(&r);
    view->forked_from = omq_reader_u64(&r);
    view->fork = omq_reader_u64(&r);
    read_history(&r, &view->known);
    read_history(&r, &view->former);
    if (version != FORMAT || !omq_reader_done(&r) || view->alias == 0)
        *view = (struct omq_log_view){.alias = cursor.log, .known.log = cursor.log};
    if (view->alias == cursor.log)
        view->known.head = OMQ_MAX(view->known.head, cursor.position);
}

static void write_history(struct omq_buf *out, const struct omq_log_history *history) {
    omq_buf_u64(out, history->log);
    omq_buf_u64(out, history->head);
    omq_lineage_write(out, &history->lineage);
}

void omq_log_view_save(struct omq_buf *out, const struct omq_log_view *view) {
    omq_buf_u8(out, FORMAT);
    omq_buf_u64(out, view->alias);
    omq_buf_u64(out, view->forked_from);
    omq_buf_u64(out, view->fork);
    write_history(out, &view->known);
    write_history(out, &view->former);
}

/* A reply in an earlier term was overtaken, or comes from a matcher that lags behind another. */
bool omq_log_view_admit(struct omq_log_view *view, const struct omq_reply *reply) {
    const struct omq_lineage *ours = &view->known.lineage;
    size_t at = omq_lineage_find(ours, reply->term);
    if (reply->log != view->known.log || at == ours->count ||
        (at + 1 < ours->count && reply->head >= ours->terms[at + 1].start))
        return false;
    view->known.head = OMQ_MAX(view->known.head, reply->head);
    return true;
}

/* The last position of a term. */
static uint64_t end_of(const struct omq_log_history *history, size_t term) {
    const struct omq_lineage *lineage = &history->lineage;
    return term + 1 == lineage->count ? history->head : lineage->terms[term + 1].start - 1;
}

/* Gives the position through which two histories of one log are the same. If they have no term in
 * common, that is a guess, and this is false. */
static bool find_fork(const struct omq_log_history *ours, const struct omq_log_history *theirs,
                      uint64_t *fork) {
    const struct omq_lineage *lineage = &theirs->lineage;
    *fork = OMQ_MIN(ours->head, theirs->head);
    for (size_t i = ours->lineage.count; i-- > 0;) {
        size_t at = omq_lineage_find(lineage, ours->lineage.terms[i].id);
        if (at < lineage->count) {
            *fork = OMQ_MIN(*fork, OMQ_MIN(end_of(ours, i), end_of(theirs, at)));
            return true;
        }
    }
    if (ours->lineage.count > 0)
        *fork = OMQ_MIN(*fork, OMQ_MAX(lineage->terms[0].start, 1) - 1);
    return ours->lineage.count == 0;
}

static void take_new_alias(struct omq_log_view *view, uint64_t forked_from, uint64_t fork,
                           struct omq_rng rng) {
    view->alias = 1 + omq_rng_below(rng, INT64_MAX);
    view->forked_from = forked_from;
    view->fork = fork;
}

bool omq_log_view_learn(struct omq_log_view *view, const struct omq_reply *reply,
                        struct omq_cursor cursor, struct omq_rng rng) {
    struct omq_log_history theirs = {reply->log, reply->head};
    struct omq_reader r = omq_reader_of(reply->data);
    omq_lineage_read(&r, &theirs.lineage);
    if (!omq_reader_done(&r) ||
        omq_lineage_find(&theirs.lineage, reply->term) + 1 != theirs.lineage.count)
        return false;
    uint64_t reached = omq_log_view_resume(view, cursor), fork = 0;
    if (view->alias == 0) {
        view->alias = theirs.log;
    } else if (theirs.log != view->known.log) {
        if (theirs.log == view->former.log)
            find_fork(&view->former, &theirs, &fork);
        take_new_alias(view, 0, fork, rng);
        view->former = view->known;
        view->former.head = reached;
    } else if (!find_fork(&view->known, &theirs, &fork) || fork < view->known.head) {
        take_new_alias(view, view->alias, OMQ_MIN(fork, reached), rng);
    }
    view->known = theirs;
    return true;
}

uint64_t omq_log_view_resume(const struct omq_log_view *view, struct omq_cursor cursor) {
    if (cursor.log == view->alias)
        return cursor.position;
    return cursor.log == view->forked_from && cursor.log ? OMQ_MIN(cursor.position, view->fork)
                                                         : view->fork;
}
