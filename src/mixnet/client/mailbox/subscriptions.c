#include "mixnet/client/mailbox/subscriptions.h"

/* A start given by time is rounded down to this, so that it tells little of the link's speed. */
#define TIME_UNIT (10 * OMQ_SECOND)
#define DRIFT 1000 /* two machines' clocks differ in rate by less than one part in this */

struct barrier {
    uint64_t number;
    uint64_t floor;
};

static uint64_t push_change(struct omq_subscriptions *w, const struct omq_change *change) {
    struct omq_buf *encoded = omq_alloc(1, sizeof *encoded);
    omq_change_write(encoded, change);
    omq_deque_push(&w->changes, encoded);
    return w->acknowledged + w->changes.len;
}

static void pop_change(struct omq_subscriptions *w) {
    struct omq_buf *encoded = omq_deque_pop(&w->changes);
    omq_buf_free(encoded);
    free(encoded);
    w->acknowledged++;
}

/* A time on the matcher's clock that is no later than `made` on ours. */
static omq_time matcher_time(const struct omq_reading *clock, omq_time made) {
    omq_time age = omq_time_since(clock->ours, made);
    return omq_time_since(clock->theirs, age + age / DRIFT) / TIME_UNIT * TIME_UNIT;
}

static void announce(struct omq_subscriptions *w, struct omq_mailbox_subscription *sub) {
    if (!sub->key.is_lookup)
        sub->change.since = sub->timed ? matcher_time(&w->clock, sub->made) : 0;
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

static void drop(struct omq_subscriptions *w, struct omq_mailbox_subscription *sub) {
    HASH_DELETE(hh, w->table, sub);
    HASH_DELETE(by_number, w->numbered, sub);
    w->count[sub->key.is_lookup]--;
    omq_wipe_free(sub, sizeof *sub + sub->change.query.len);
}

void omq_subscriptions_add(struct omq_subscriptions *w,
                           const struct omq_mailbox_subscription *model) {
    struct omq_bytes query = model->change.query;
    struct omq_mailbox_subscription *sub = omq_alloc(1, sizeof *sub + query.len);
    omq_subscriptions_cancel(w, model->key);
    *sub = *model;
    sub->change.query.data = memcpy(sub->query, query.data, query.len);
    HASH_ADD(hh, w->table, key, sizeof sub->key, sub);
    w->count[sub->key.is_lookup]++;
    announce(w, sub);
}

void omq_subscriptions_cancel(struct omq_subscriptions *w, struct omq_subscription_key key) {
    struct omq_mailbox_subscription *sub;
    HASH_FIND(hh, w->table, &key, sizeof key, sub);
    if (!sub)
        return;
    push_change(w, &(struct omq_change){.kind = OMQ_CHANGE_CANCEL, .subject = sub->number});
    drop(w, sub);
}

struct omq_mailbox_subscription *omq_subscriptions_lookup(const struct omq_subscriptions *w,
                                                          uint64_t number) {
    struct omq_mailbox_subscription *sub;
    HASH_FIND(by_number, w->numbered, &number, sizeof number, sub);
    return sub && sub->key.is_lookup ? sub : NULL;
}

void omq_subscriptions_answered(struct omq_subscriptions *w,
                                struct omq_mailbox_subscription *lookup) {
    if (!lookup->spoilt) {
        drop(w, lookup);
        return;
    }
    HASH_DELETE(by_number, w->numbered, lookup);
    announce(w, lookup);
}

void omq_subscriptions_applied(struct omq_subscriptions *w, uint64_t number) {
    const struct barrier *barrier;
    while ((barrier = omq_deque_at(&w->barriers, 0)) && barrier->number <= number)
        free(omq_deque_pop(&w->barriers));
    w->barrier = UINT64_MAX;
    for (size_t i = 0; (barrier = omq_deque_at(&w->barriers, i)); i++)
        w->barrier = OMQ_MIN(w->barrier, barrier->floor);
}

bool omq_subscriptions_next(struct omq_subscriptions *w, size_t room, struct omq_buf *data,
                            struct omq_request *request, struct omq_pending_request *pending) {
    const struct omq_buf *change;
    uint64_t first = w->sent + 1;
    data->len = 0;
    while (!w->awaits_clock && (change = omq_deque_at(&w->changes, w->sent - w->acknowledged)) &&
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

void omq_subscriptions_settle(struct omq_subscriptions *w,
                              const struct omq_pending_request *pending) {
    while (w->acknowledged < pending->reply.count && w->changes.len > 0)
        pop_change(w);
    /* The matcher applies changes only in order, so after a miss all that follow go again. */
    if (w->acknowledged < pending->number || w->sent < w->acknowledged)
        w->sent = w->acknowledged;
}

static void forget_changes(struct omq_subscriptions *w) {
    while (w->changes.len > 0)
        pop_change(w);
    omq_deque_free(&w->changes);
    omq_deque_free_all(&w->barriers);
    w->acknowledged = w->sent = 0;
    w->awaits_clock = false;
    w->barrier = UINT64_MAX;
}

void omq_subscriptions_reopen(struct omq_subscriptions *w, uint64_t told, uint64_t delivered) {
    forget_changes(w);
    w->generation++;
    omq_rng_fill(w->rng, w->mailbox, OMQ_ID_LEN);
    HASH_CLEAR(by_number, w->numbered);
    for (struct omq_mailbox_subscription *sub = w->table; sub; sub = sub->hh.next) {
        if (!sub->key.is_lookup) {
            sub->change.subject = OMQ_MAX(sub->change.subject, told);
            sub->floor = OMQ_MAX(sub->floor, delivered);
        }
        announce(w, sub);
    }
}

void omq_subscriptions_rewind(struct omq_subscriptions *w, uint64_t position) {
    w->barrier = position;
    for (struct omq_mailbox_subscription *sub = w->table; sub; sub = sub->hh.next) {
        if (!sub->key.is_lookup) {
            sub->change.subject = 0;
            sub->timed = false;
            sub->floor = position;
        }
    }
}

void omq_subscriptions_change_log(struct omq_subscriptions *w) {
    for (struct omq_mailbox_subscription *sub = w->table; sub; sub = sub->hh.next) {
        if (!sub->key.is_lookup) {
            sub->change.subject = sub->floor = 0;
            sub->timed = sub->made != 0;
        }
    }
}

bool omq_subscriptions_set_clock(struct omq_subscriptions *w, struct omq_reading clock) {
    bool restarted = w->clock.run != 0 && w->clock.run != clock.run;
    w->clock = clock;
    return restarted || w->awaits_clock;
}

bool omq_subscriptions_step_back(struct omq_subscriptions *w, omq_time by) {
    bool any = false;
    for (struct omq_mailbox_subscription *sub = w->table; sub; sub = sub->hh.next) {
        if (sub->change.kind == OMQ_CHANGE_HISTORY && sub->change.since) {
            sub->change.since = omq_time_since(sub->change.since, by) / OMQ_SECOND * OMQ_SECOND;
            any = true;
        }
    }
    return any;
}

void omq_subscriptions_clear(struct omq_subscriptions *w) {
    while (w->table)
        drop(w, w->table);
    forget_changes(w);
}
