#include "mixnet/client/wishes.h"

/* A start given by time is rounded down to this, so that it tells little of the link's speed. */
#define TIME_UNIT (10 * OMQ_SECOND)
#define DRIFT 1000 /* two machines' clocks differ in rate by less than one part in this */

struct barrier {
    uint64_t number;
    uint64_t floor;
};

static uint64_t push_change(struct omq_wishes *w, const struct omq_change *change) {
    struct omq_buf *encoded = omq_alloc(1, sizeof *encoded);
    omq_change_write(encoded, change);
    omq_deque_push(&w->changes, encoded);
    return w->acknowledged + w->changes.len;
}

static void pop_change(struct omq_wishes *w) {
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

static void announce(struct omq_wishes *w, struct omq_wish *wish) {
    if (!wish->key.is_question)
        wish->change.since = wish->timed ? matcher_time(&w->clock, wish->made) : 0;
    w->awaits_clock |= wish->timed && w->clock.ours < wish->made;
    wish->number = push_change(w, &wish->change);
    wish->spoilt = false;
    HASH_ADD(by_number, w->numbered, number, sizeof wish->number, wish);
    if (wish->key.is_question)
        return;
    struct barrier barrier = {wish->number, wish->floor};
    omq_deque_push(&w->barriers, omq_dup(&barrier, sizeof barrier));
    w->barrier = OMQ_MIN(w->barrier, wish->floor);
}

static void drop(struct omq_wishes *w, struct omq_wish *wish) {
    HASH_DELETE(hh, w->table, wish);
    HASH_DELETE(by_number, w->numbered, wish);
    w->count[wish->key.is_question]--;
    omq_wipe_free(wish, sizeof *wish + wish->change.query.len);
}

void omq_wishes_add(struct omq_wishes *w, const struct omq_wish *model) {
    struct omq_bytes query = model->change.query;
    struct omq_wish *wish = omq_alloc(1, sizeof *wish + query.len);
    omq_wishes_cancel(w, model->key);
    *wish = *model;
    wish->change.query.data = memcpy(wish->query, query.data, query.len);
    HASH_ADD(hh, w->table, key, sizeof wish->key, wish);
    w->count[wish->key.is_question]++;
    announce(w, wish);
}

void omq_wishes_cancel(struct omq_wishes *w, struct omq_wish_key key) {
    struct omq_wish *wish;
    HASH_FIND(hh, w->table, &key, sizeof key, wish);
    if (!wish)
        return;
    push_change(w, &(struct omq_change){.kind = OMQ_CHANGE_CANCEL, .subject = wish->number});
    drop(w, wish);
}

struct omq_wish *omq_wishes_question(const struct omq_wishes *w, uint64_t number) {
    struct omq_wish *wish;
    HASH_FIND(by_number, w->numbered, &number, sizeof number, wish);
    return wish && wish->key.is_question ? wish : NULL;
}

void omq_wishes_answered(struct omq_wishes *w, struct omq_wish *question) {
    if (!question->spoilt) {
        drop(w, question);
        return;
    }
    HASH_DELETE(by_number, w->numbered, question);
    announce(w, question);
}

void omq_wishes_applied(struct omq_wishes *w, uint64_t number) {
    const struct barrier *barrier;
    while ((barrier = omq_deque_at(&w->barriers, 0)) && barrier->number <= number)
        free(omq_deque_pop(&w->barriers));
    w->barrier = UINT64_MAX;
    for (size_t i = 0; (barrier = omq_deque_at(&w->barriers, i)); i++)
        w->barrier = OMQ_MIN(w->barrier, barrier->floor);
}

bool omq_wishes_next(struct omq_wishes *w, size_t room, struct omq_buf *data,
                     struct omq_request *request, struct omq_flight *flight) {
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
    flight->generation = w->generation;
    flight->number = w->sent;
    flight->opened = w->acknowledged > 0;
    return true;
}

void omq_wishes_settle(struct omq_wishes *w, const struct omq_flight *flight) {
    while (w->acknowledged < flight->reply.count && w->changes.len > 0)
        pop_change(w);
    /* The matcher applies changes only in order, so after a miss all that follow go again. */
    if (w->acknowledged < flight->number || w->sent < w->acknowledged)
        w->sent = w->acknowledged;
}

static void forget_changes(struct omq_wishes *w) {
    while (w->changes.len > 0)
        pop_change(w);
    omq_deque_free(&w->changes);
    omq_deque_free_all(&w->barriers);
    w->acknowledged = w->sent = 0;
    w->awaits_clock = false;
    w->barrier = UINT64_MAX;
}

void omq_wishes_reopen(struct omq_wishes *w, uint64_t told, uint64_t delivered) {
    forget_changes(w);
    w->generation++;
    omq_rng_fill(w->rng, w->mailbox, OMQ_ID_LEN);
    HASH_CLEAR(by_number, w->numbered);
    for (struct omq_wish *wish = w->table; wish; wish = wish->hh.next) {
        if (!wish->key.is_question) {
            wish->change.subject = OMQ_MAX(wish->change.subject, told);
            wish->floor = OMQ_MAX(wish->floor, delivered);
        }
        announce(w, wish);
    }
}

void omq_wishes_rewind(struct omq_wishes *w, uint64_t position) {
    w->barrier = position;
    for (struct omq_wish *wish = w->table; wish; wish = wish->hh.next) {
        if (!wish->key.is_question) {
            wish->change.subject = 0;
            wish->timed = false;
            wish->floor = position;
        }
    }
}

void omq_wishes_change_log(struct omq_wishes *w) {
    for (struct omq_wish *wish = w->table; wish; wish = wish->hh.next) {
        if (!wish->key.is_question) {
            wish->change.subject = wish->floor = 0;
            wish->timed = wish->made != 0;
        }
    }
}

bool omq_wishes_set_clock(struct omq_wishes *w, struct omq_reading clock) {
    bool restarted = w->clock.run != 0 && w->clock.run != clock.run;
    w->clock = clock;
    return restarted || w->awaits_clock;
}

bool omq_wishes_step_back(struct omq_wishes *w, omq_time by) {
    bool any = false;
    for (struct omq_wish *wish = w->table; wish; wish = wish->hh.next) {
        if (wish->change.kind == OMQ_CHANGE_HISTORY && wish->change.since) {
            wish->change.since = omq_time_since(wish->change.since, by) / OMQ_SECOND * OMQ_SECOND;
            any = true;
        }
    }
    return any;
}

void omq_wishes_clear(struct omq_wishes *w) {
    while (w->table)
        drop(w, w->table);
    forget_changes(w);
}
