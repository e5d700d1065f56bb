/* Replays stored events to a session: merges the answers for its filters into the log's order, and
 * joins them to the live events without a gap or a repeat. */
#include <string.h>

#include "proxy/broker/internal.h"

struct omq_replay {
    size_t pending;         /* inquiries */
    struct omq_heap early;  /* entries, by position, that another answer may yet precede */
    struct omq_cursor head; /* at the start; later events may come live as well */
    uint64_t last;          /* the last position given */
    struct omq_set ids;     /* of those given from beyond `head` */
    bool incomplete;
    /* `head` may be stale, so even the event that the app resumes after can come live. */
    uint8_t after[OMQ_EVENT_REF_LEN];
    bool resumes, met_after;
    struct omq_set before; /* the ids of the live events through that one */
};

bool omq_history_is_pending(const struct omq_session *s) {
    return s->replay && s->replay->pending > 0;
}

static void give_through(struct omq_session *s, uint64_t limit) {
    struct omq_replay *r = s->replay;
    while (r->early.len > 0 && omq_heap_next(&r->early) <= limit) {
        uint64_t position = omq_heap_next(&r->early);
        struct omq_entry *entry = omq_heap_pop(&r->early, position);
        if (position == r->last) {
            omq_queue_discard(s, entry);
            continue;
        }
        r->last = position;
        if (position > r->head.position)
            omq_set_add(&r->ids, OMQ_ID_BYTES(entry->parcel->message.id));
        omq_queue_append(s, entry);
    }
}

static bool is_being_answered(const struct omq_subscription *sub) {
    return sub->inquiry && sub->inquiry->question.kind == OMQ_ASK_HISTORY;
}

static void give_what_is_settled(struct omq_session *s) {
    uint64_t limit = UINT64_MAX;
    for (const struct omq_subscription *sub = s->subscriptions; sub; sub = sub->hh.next)
        if (is_being_answered(sub))
            limit = OMQ_MIN(limit, sub->inquiry->reached);
    give_through(s, limit);
}

/* The first answer that has the event speaks for every filter, and the later ones are dropped. */
static void hold(struct omq_session *s, uint64_t position, const struct omq_message *message) {
    struct omq_subscription *matches = NULL;
    for (struct omq_subscription *sub = s->subscriptions; sub; sub = sub->hh.next)
        if (is_being_answered(sub) && omq_subscription_matches(sub, message))
            LL_PREPEND2(matches, sub, next_match);
    struct omq_parcel *parcel = omq_parcel_new(s->broker, message);
    struct omq_entry *entry = omq_route_entry(matches, parcel, false);
    omq_route_unlink(&matches);
    if (omq_queue_admit(s, entry))
        omq_heap_push(&s->replay->early, position, ++s->broker->last_id, entry);
    omq_parcel_drop(s->broker, parcel);
}

void omq_history_answer(struct omq_inquiry *inquiry, uint64_t position,
                        const struct omq_message *message) {
    struct omq_session *s = inquiry->subscription->session;
    if (position <= inquiry->reached)
        return;
    inquiry->reached = position;
    if (omq_subscription_matches(inquiry->subscription, message))
        hold(s, position, message);
    give_what_is_settled(s);
}

void omq_history_watch(struct omq_session *s, const struct omq_message *message) {
    struct omq_replay *r = s->replay;
    if (!omq_history_is_pending(s) || !r->resumes || r->met_after)
        return;
    omq_set_add(&r->before, OMQ_ID_BYTES(message->id));
    r->met_after = memcmp(message->id, r->after, sizeof r->after) == 0;
}

static bool has_had(const struct omq_replay *r, const struct omq_message *message) {
    return omq_set_has(&r->ids, OMQ_ID_BYTES(message->id)) ||
           (r->met_after && omq_set_has(&r->before, OMQ_ID_BYTES(message->id)));
}

static void go_live(struct omq_session *s) {
    struct omq_entry *entry = s->queue.deferred;
    s->queue.deferred = NULL;
    if (s->replay->incomplete)
        omq_queue_mark(s, OMQ_DELIVERY_GAP);
    omq_queue_mark(s, OMQ_DELIVERY_CAUGHT_UP);
    for (struct omq_entry *next; entry; entry = next) {
        next = entry->next;
        if (has_had(s->replay, &entry->parcel->message))
            omq_queue_discard(s, entry);
        else
            omq_queue_append_live(s, entry);
    }
}

void omq_history_answered(struct omq_session *s, bool complete) {
    s->replay->incomplete |= !complete;
    give_what_is_settled(s);
    if (--s->replay->pending == 0)
        go_live(s);
}

bool omq_history_has(struct omq_session *s, const struct omq_message *message) {
    if (!s->replay || s->replay->pending > 0)
        return false;
    if (s->broker->cursor.position < s->replay->last)
        return omq_set_has(&s->replay->ids, OMQ_ID_BYTES(message->id));
    omq_history_free(s);
    return false;
}

void omq_history_free(struct omq_session *s) {
    struct omq_replay *r = s->replay;
    if (!r)
        return;
    while (r->early.len > 0)
        omq_queue_discard(s, omq_heap_pop(&r->early, UINT64_MAX));
    omq_heap_free(&r->early);
    omq_set_trim(&r->ids, 0);
    omq_set_trim(&r->before, 0);
    free(r);
    s->replay = NULL;
}

static bool wants_history(const struct omq_subscription *sub) {
    return sub->options.span != OMQ_SPAN_LIVE && !sub->replayed &&
           !omq_route_is_reserved(omq_selector_filter(sub->selector));
}

static enum omq_err no_history(struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_DENIED, "ask for live events only, or use mix mode",
                    "this space keeps no history");
}

/* The real questions may have to wait, so this one only learns whether the network takes any. */
static enum omq_err probe(struct omq_session *s, struct omq_question question,
                          struct omq_diag *diag) {
    struct omq_broker *b = s->broker;
    const struct omq_subscription *sub = s->subscriptions;
    while (sub && !wants_history(sub))
        sub = sub->hh.next;
    if (!sub)
        return OMQ_OK;
    uint64_t id = ++b->last_id;
    enum omq_err err = omq_inquiry_put(b, sub->selector, id, question, 0);
    if (err == OMQ_ERR_FULL)
        return OMQ_FAIL(diag, err, "try again shortly", "too many apps are waiting for answers");
    if (err)
        return no_history(diag);
    b->network.forget(b->network.ctx, id);
    return OMQ_OK;
}

enum omq_err omq_session_check_replay(const struct omq_session *s, struct omq_diag *diag) {
    if (s->persistent)
        return OMQ_FAIL(diag, OMQ_ERR_DENIED, "ask on a connection with a clean session",
                        "a persistent session cannot ask for history");
    if (omq_history_is_pending(s))
        return OMQ_FAIL(diag, OMQ_ERR_FULL, "put all the filters in one request",
                        "this client is still getting history");
    return s->broker->space->mode == OMQ_MODE_TREE ? no_history(diag) : OMQ_OK;
}

enum omq_err omq_session_replay(struct omq_session *s, omq_time since, const uint8_t *after,
                                struct omq_diag *diag) {
    struct omq_broker *b = s->broker;
    struct omq_question question = {.kind = OMQ_ASK_HISTORY, .since = since};
    if (after)
        memcpy(question.after, after, sizeof question.after);
    enum omq_err err = omq_session_check_replay(s, diag);
    if (!err)
        err = probe(s, question, diag);
    if (err)
        return err;
    omq_history_free(s);
    s->replay = omq_alloc(1, sizeof *s->replay);
    s->replay->head = b->network.head(b->network.ctx);
    s->replay->resumes = omq_load_u64(question.after) != 0;
    memcpy(s->replay->after, question.after, sizeof question.after);
    for (struct omq_subscription *sub = s->subscriptions; sub; sub = sub->hh.next) {
        if (!wants_history(sub))
            continue;
        sub->replayed = true;
        /* An app that has just published expects to find its event in the history. */
        omq_inquiry_new(sub, question)->not_before = b->outbox.last_serial;
        s->replay->pending++;
    }
    if (s->replay->pending == 0)
        go_live(s);
    omq_inquiry_pump(b);
    return OMQ_OK;
}
