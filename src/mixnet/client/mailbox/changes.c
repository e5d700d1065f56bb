#include "mixnet/client/mailbox/changes.h"

/* A start given by time is rounded down to this, so that it tells little of the link's speed. */
#define TIME_UNIT (10 * OMQ_SECOND)
#define DRIFT 1000 /* two machines' clocks differ in rate by less than one part in this */

struct barrier {
    uint64_t number;
    uint64_t floor;
};

static uint64_t push_change(struct omq_mailbox_changes *w, const struct omq_change *change) {
    struct omq_buf *encoded = omq_alloc(1, sizeof *encoded);
    omq_change_write(encoded, change);
    omq_deque_push(&w->queue, encoded);
    return w->acknowledged + w->queue.len;
}

static void pop_change(struct omq_mailbox_changes *w) {
    struct omq_buf *encoded = omq_deque_pop(&w->queue);
    omq_buf_free(encoded);
    free(encoded);
    w->acknowledged++;
}

/* A time on the matcher's clock that is no later than `made` on ours. */
static omq_time matcher_time(const struct omq_clock_reading *clock, omq_time made) {
    omq_time age = omq_time_since(clock->ours, made);
    return omq_time_since(clock->theirs, age + age / DRIFT) / TIME_UNIT * TIME_UNIT;
}

void omq_mailbox_changes_add(struct omq_mailbox_changes *w, struct omq_interest *sub) {
    if (!sub->key.is_lookup) {
        sub->change.subject = sub->floor;
        sub->change.since = sub->timed ? matcher_time(&w->clock, sub->made) : 0;
    }
    w->awaits_clock |= sub->timed && w->clock.ours < sub->made;
    sub->number = push_change(w, &sub->change);
    sub->spoilt = false;
    HASH_ADD(by_number, w->numbered, number, sizeof sub->number, sub);
    if (sub->key.is_lookup)
        return;
    struct barrier barrier = {sub->number, sub->floor};
    omq_deque_push(&w->barriers, omq_dup(&barrier, sizeof barrier));
    w->barrier = OMQ_MIN(w->barrier, sub->floor);
}

void omq_mailbox_changes_answered(struct omq_mailbox_changes *w, struct omq_interest *sub) {
    HASH_DELETE(by_number, w->numbered, sub);
}

void omq_mailbox_changes_cancel(struct omq_mailbox_changes *w, struct omq_interest *sub) {
    push_change(w, &(struct omq_change){.kind = OMQ_CHANGE_CANCEL, .subject = sub->number});
    HASH_DELETE(by_number, w->numbered, sub);
}

struct omq_interest *omq_mailbox_changes_lookup(const struct omq_mailbox_changes *w,
                                                uint64_t number) {
    struct omq_interest *sub;
    HASH_FIND(by_number, w->numbered, &number, sizeof number, sub);
    return sub && sub->key.is_lookup ? sub : NULL;
}

void omq_mailbox_changes_applied(struct omq_mailbox_changes *w, uint64_t number) {
    const struct barrier *barrier;
    while ((barrier = omq_deque_at(&w->barriers, 0)) && barrier->number <= number)
        free(omq_deque_pop(&w->barriers));
    w->barrier = UINT64_MAX;
    for (size_t i = 0; (barrier = omq_deque_at(&w->barriers, i)); i++)
        w->barrier = OMQ_MIN(w->barrier, barrier->floor);
}

bool omq_mailbox_changes_next(struct omq_mailbox_changes *w, size_t room, struct omq_buf *data,
                              struct omq_request *request, struct omq_pending_request *pending) {
    const struct omq_buf *change;
    uint64_t first = w->sent + 1;
    data->len = 0;
    while (!w->awaits_clock && (change = omq_deque_at(&w->queue, w->sent - w->acknowledged)) &&
           data->len + change->len <= room) {
        omq_buf_put(data, change->data, change->len);
        w->sent++;
    }
    if (data->len == 0)
        return false;
    request->kind = OMQ_REQUEST_CONTROL;
    memcpy(request->id, w->mailbox, OMQ_ID_LEN);
    request->number = first;
    request->detail = w->clock.run;
    request->data = omq_buf_view(data);
    pending->generation = w->generation;
    pending->number = w->sent;
    pending->opened = w->acknowledged > 0;
    return true;
}

void omq_mailbox_changes_settle(struct omq_mailbox_changes *w,
                                const struct omq_pending_request *pending) {
    while (w->acknowledged < pending->reply.count && w->queue.len > 0)
        pop_change(w);
    /* The matcher applies changes only in order, so after a miss all that follow go again. */
    if (w->acknowledged < pending->number || w->sent < w->acknowledged)
        w->sent = w->acknowledged;
}

void omq_mailbox_changes_clear(struct omq_mailbox_changes *w) {
    while (w->queue.len > 0)
        pop_change(w);
    omq_deque_free(&w->queue);
    omq_deque_free_all(&w->barriers);
    w->acknowledged = w->sent = 0;
    w->awaits_clock = false;
    HASH_CLEAR(by_number, w->numbered);
    w->barrier = UINT64_MAX;
}

/* The generation is random, so that no reply to an earlier reader is taken for this one's. */
void omq_mailbox_changes_reopen(struct omq_mailbox_changes *w, struct omq_subscriber *subscriber) {
    omq_mailbox_changes_clear(w);
    omq_rng_fill(w->rng, w->mailbox, OMQ_ID_LEN);
    w->generation = omq_load_u64(w->mailbox);
    for (struct omq_interest *sub = subscriber->interests; sub; sub = sub->hh.next) {
        sub->floor = OMQ_MAX(sub->floor, subscriber->cursor.position);
        omq_mailbox_changes_add(w, sub);
    }
}

bool omq_mailbox_changes_set_clock(struct omq_mailbox_changes *w, struct omq_clock_reading clock) {
    bool restarted = w->clock.run != 0 && w->clock.run != clock.run;
    w->clock = clock;
    return restarted || w->awaits_clock;
}
