/* What waits for one session, and what becomes of an app that does not keep up. */
#include "broker/internal.h"

/* All queues together may hold this many times max_queue. Past that only the nearly empty ones
 * grow, so that abandoned sessions cannot starve an app that is reading. Thousands of those would
 * add up, so the ones whose apps are away share a reserve. */
#define QUEUES_IN_ALL 4
#define NEARLY_EMPTY (64 * OMQ_KIB)
#define RESERVE (64 * OMQ_MIB)

struct omq_queue_item *omq_queue_item_new(enum omq_delivery_kind kind,
                                          struct omq_shared_message *shared, size_t id_count) {
    struct omq_queue_item *item = omq_alloc(1, sizeof *item + id_count * sizeof *item->ids);
    item->kind = kind;
    item->shared = shared;
    item->id_count = id_count;
    if (shared)
        shared->refs++;
    return item;
}

static void item_free(struct omq_broker *b, struct omq_queue_item *item) {
    omq_shared_message_drop(b, item->shared);
    omq_group_drop(b, item->group);
    free(item);
}

static size_t own_size(const struct omq_queue_item *item) {
    return sizeof *item + item->id_count * sizeof *item->ids;
}

static size_t message_size(const struct omq_shared_message *shared) {
    return shared ? sizeof *shared + shared->len : 0;
}

static void on_stall(void *ctx);

static void set_standing(struct omq_session *s, enum omq_standing standing) {
    struct omq_queue *q = &s->queue;
    struct omq_broker *b = s->broker;
    if (q->standing == OMQ_HOLDING_BACK) {
        b->holding_back--;
        omq_deadline_cancel(&b->deadlines, &q->stall);
    }
    q->standing = standing;
    q->overflowed = false;
    if (standing == OMQ_HOLDING_BACK) {
        b->holding_back++;
        q->stall = (struct omq_deadline){.expire = on_stall, .ctx = s};
        omq_deadline_set(&b->deadlines, &q->stall, b->config.max_stall);
    }
    omq_broker_review(b);
}

static void on_stall(void *ctx) {
    set_standing(ctx, OMQ_LEFT_BEHIND);
}

static void weigh(struct omq_session *s) {
    const struct omq_queue *q = &s->queue;
    uint64_t sixteenth = s->broker->config.max_queue / 16;
    if (q->standing == OMQ_KEEPING_UP && q->bytes > 8 * sixteenth)
        set_standing(s, s->broker->started ? OMQ_HOLDING_BACK : OMQ_LEFT_BEHIND);
    else if ((q->standing == OMQ_HOLDING_BACK && q->bytes < 7 * sixteenth) ||
             (q->standing == OMQ_LEFT_BEHIND && q->bytes < 4 * sixteenth))
        set_standing(s, OMQ_KEEPING_UP);
}

static void charge(struct omq_session *s, const struct omq_queue_item *item) {
    s->queue.bytes += own_size(item) + message_size(item->shared);
    s->broker->status.queued_bytes += own_size(item);
    s->broker->status.queued_events++;
    weigh(s);
}

static void store(struct omq_session *s, struct omq_queue_item *item, bool postponed) {
    struct omq_broker *b = s->broker;
    if (!s->persistent || (item->qos == 0 && item->shared))
        return;
    if (item->shared)
        omq_shared_message_store(b, item->shared);
    item->row = ++b->last_id;
    b->scratch.len = 0;
    for (size_t i = 0; i < item->id_count; i++)
        omq_buf_u32(&b->scratch, item->ids[i]);
    OMQ_SAVE(b->host, "INSERT OR REPLACE INTO queue VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?)",
             OMQ_DB_INT(item->row), OMQ_DB_INT(s->id), OMQ_DB_INT(item->kind),
             OMQ_DB_INT(item->shared ? item->shared->row : 0), OMQ_DB_INT(item->qos),
             OMQ_DB_INT(item->retain), OMQ_DB_BLOB(omq_buf_view(&b->scratch)),
             OMQ_DB_INT(postponed));
}

void omq_queue_append(struct omq_session *s, struct omq_queue_item *item) {
    store(s, item, false);
    DL_APPEND(s->queue.waiting, item);
    omq_broker_wake(s);
}

static void postpone(struct omq_queue *q, struct omq_queue_item *item) {
    DL_APPEND(q->postponed, item);
    q->postponed_bytes += own_size(item) + message_size(item->shared);
    q->postponed_local += item->local;
}

static bool must_wait(const struct omq_session *s, const struct omq_queue_item *item) {
    return item->shared && omq_retained_may_come(s, item->shared->message.topic);
}

void omq_queue_release(struct omq_session *s, bool all) {
    struct omq_queue *q = &s->queue;
    for (struct omq_queue_item *item; (item = q->postponed);) {
        if (must_wait(s, item)) {
            if (!all)
                return;
            /* The app would take the older value for the newer. */
            omq_retained_settle_all(s, item->shared->message.topic);
        }
        DL_DELETE(q->postponed, item);
        q->postponed_bytes -= own_size(item) + message_size(item->shared);
        q->postponed_local -= item->local;
        if (item->row) {
            uint64_t row = ++s->broker->last_id; /* rows are in the order of delivery */
            OMQ_SAVE(s->broker->host, "UPDATE queue SET id = ?, postponed = 0 WHERE id = ?",
                     OMQ_DB_INT(row), OMQ_DB_INT(item->row));
            item->row = row;
        }
        DL_APPEND(q->waiting, item);
        omq_broker_wake(s);
    }
}

/* Once one event waits, all later ones do, or they might pass one from the same publisher. */
void omq_queue_append_live(struct omq_session *s, struct omq_queue_item *item) {
    struct omq_queue *q = &s->queue;
    struct omq_broker *b = s->broker;
    if (!q->postponed && !must_wait(s, item)) {
        omq_queue_append(s, item);
        return;
    }
    store(s, item, true);
    postpone(q, item);
    /* A queue that is half full would pause the network, and with it the answer. */
    if (q->postponed_bytes > b->config.max_queue / 4 || (item->local && !omq_broker_is_ready(b)))
        omq_queue_release(s, true);
    else if (item->local)
        omq_broker_watch(b);
}

void omq_queue_mark(struct omq_session *s, enum omq_delivery_kind kind) {
    const struct omq_queue_item *last = s->queue.postponed ? s->queue.postponed : s->queue.waiting;
    if (last && last->prev->kind == kind)
        return;
    struct omq_queue_item *item = omq_queue_item_new(kind, NULL, 0);
    charge(s, item);
    omq_queue_append_live(s, item);
}

static bool fits(const struct omq_session *s) {
    const struct omq_broker *b = s->broker;
    uint64_t all = b->status.queued_bytes, crowded = QUEUES_IN_ALL * b->config.max_queue;
    if (s->queue.bytes >= b->config.max_queue)
        return false;
    return all <= crowded ||
           (s->queue.bytes < NEARLY_EMPTY && (s->connected || all <= crowded + RESERVE));
}

bool omq_queue_admit(struct omq_session *s, struct omq_queue_item *item) {
    struct omq_broker *b = s->broker;
    if (fits(s)) {
        charge(s, item);
        return true;
    }
    item_free(b, item);
    omq_queue_mark(s, OMQ_DELIVERY_OVERFLOW);
    b->status.dropped++;
    if (!s->queue.overflowed) {
        s->queue.overflowed = true;
        b->status.gaps++;
        b->host.log(OMQ_LOG_WARN,
                    "space %s: an app that is %s is too far behind, and is losing events; "
                    "raise outbox.max_queue if it should catch up",
                    b->name, s->connected ? "connected" : "away");
    }
    return false;
}

static bool take(struct omq_session *s, struct omq_queue_item *item) {
    if (s->connected || item->qos > 0)
        return omq_queue_admit(s, item);
    item_free(s->broker, item);
    return false;
}

void omq_queue_push_retained(struct omq_session *s, struct omq_queue_item *item) {
    if (take(s, item))
        omq_queue_append(s, item);
}

bool omq_queue_push(struct omq_session *s, struct omq_queue_item *item) {
    if (!take(s, item))
        return false;
    if (omq_history_is_pending(s))
        DL_APPEND(s->queue.deferred, item);
    else
        omq_queue_append_live(s, item);
    return s->persistent;
}

void omq_queue_restore(struct omq_session *s, struct omq_queue_item *item, bool postponed) {
    charge(s, item);
    if (item->shared)
        item->shared->stored_refs++;
    if (item->packet_id)
        omq_packet_ids_set(&s->queue.used, item->packet_id, true);
    if (postponed)
        postpone(&s->queue, item);
    else
        DL_APPEND(s->queue.waiting, item);
}

static void drop_message(struct omq_session *s, struct omq_queue_item *item) {
    if (item->row && item->shared)
        omq_shared_message_unstore(s->broker, item->shared);
    s->queue.bytes -= message_size(item->shared);
    omq_shared_message_drop(s->broker, item->shared);
    item->shared = NULL;
}

void omq_queue_keep_id_only(struct omq_session *s, struct omq_queue_item *item) {
    item->kind = OMQ_DELIVERY_RELEASE;
    drop_message(s, item);
    if (item->row)
        s->ticket = OMQ_SAVE(s->broker->host, "UPDATE queue SET kind = ?, message = 0 WHERE id = ?",
                             OMQ_DB_INT(item->kind), OMQ_DB_INT(item->row));
    weigh(s);
}

void omq_queue_discard(struct omq_session *s, struct omq_queue_item *item) {
    struct omq_broker *b = s->broker;
    drop_message(s, item);
    if (item->row)
        OMQ_SAVE(b->host, "DELETE FROM queue WHERE id = ?", OMQ_DB_INT(item->row));
    omq_packet_ids_set(&s->queue.used, item->packet_id, false);
    s->queue.bytes -= own_size(item);
    b->status.queued_bytes -= own_size(item);
    b->status.queued_events--;
    item_free(b, item);
    weigh(s);
}

void omq_queue_rewind(struct omq_session *s) {
    struct omq_queue *q = &s->queue;
    if (q->taken && s->keeps_all)
        DL_PREPEND(q->waiting, q->taken);
    else if (q->taken)
        omq_queue_discard(s, q->taken);
    DL_CONCAT(q->released, q->sent);
    DL_CONCAT(q->released, q->waiting);
    q->waiting = q->released;
    q->taken = q->sent = q->released = NULL;
    q->in_flight = 0;
}

/* Another member may have it, unless this app may be in the middle of a QoS 2 exchange. */
static bool can_pass_on(const struct omq_queue_item *item) {
    return item->group && item->shared && (item->qos < 2 || item->packet_id == 0);
}

void omq_queue_free(struct omq_session *s, bool ended) {
    struct omq_queue *q = &s->queue;
    omq_queue_rewind(s);
    DL_CONCAT(q->waiting, q->postponed);
    DL_CONCAT(q->waiting, q->deferred);
    for (struct omq_queue_item *item = q->waiting, *next; item; item = next) {
        next = item->next;
        if (!ended)
            item->row = 0;
        else if (can_pass_on(item))
            omq_route_to_group(item->group, item->shared, item->local);
        omq_queue_discard(s, item);
    }
    omq_buf_free(&q->notice_ids);
    free(q->used.bits);
}
