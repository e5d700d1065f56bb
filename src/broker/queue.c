/* What waits for one session, and what becomes of an app that does not keep up. */
#include <event2/event.h>

#include "base/log.h"
#include "broker/internal.h"

/* All queues together may hold this many times max_queue. Past that only the nearly empty ones
 * grow, so that abandoned sessions cannot starve an app that is reading. Thousands of those would
 * add up, so the ones whose apps are away share a reserve. */
#define QUEUES_IN_ALL 4
#define NEARLY_EMPTY (64 * OMQ_KIB)
#define RESERVE (64 * OMQ_MIB)

struct omq_entry *omq_entry_new(enum omq_delivery_kind kind, struct omq_parcel *parcel,
                                size_t id_count) {
    struct omq_entry *entry = omq_alloc(1, sizeof *entry + id_count * sizeof *entry->ids);
    entry->kind = kind;
    entry->parcel = parcel;
    entry->id_count = id_count;
    if (parcel)
        parcel->refs++;
    return entry;
}

static void entry_free(struct omq_broker *b, struct omq_entry *entry) {
    omq_parcel_drop(b, entry->parcel);
    omq_group_drop(b, entry->group);
    free(entry);
}

static size_t own_size(const struct omq_entry *entry) {
    return sizeof *entry + entry->id_count * sizeof *entry->ids;
}

static size_t parcel_size(const struct omq_parcel *parcel) {
    return parcel ? sizeof *parcel + parcel->len : 0;
}

static void on_stall(evutil_socket_t fd, short what, void *ctx);

static void set_standing(struct omq_session *s, enum omq_standing standing) {
    struct omq_queue *q = &s->queue;
    struct omq_broker *b = s->broker;
    if (q->standing == OMQ_HOLDING_BACK) {
        b->holding_back--;
        event_free(q->stall);
    }
    q->standing = standing;
    q->overflowed = false;
    if (standing == OMQ_HOLDING_BACK) {
        b->holding_back++;
        q->stall = evtimer_new(b->base, on_stall, s);
        OMQ_ASSERT(q->stall);
        omq_broker_set_timer(q->stall, b->config.max_stall);
    }
    omq_broker_review(b);
}

static void on_stall(evutil_socket_t fd, short what, void *ctx) {
    (void)fd, (void)what;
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

static void charge(struct omq_session *s, const struct omq_entry *entry) {
    s->queue.bytes += own_size(entry) + parcel_size(entry->parcel);
    s->broker->status.queued_bytes += own_size(entry);
    s->broker->status.queued_events++;
    weigh(s);
}

static void store(struct omq_session *s, struct omq_entry *entry, bool postponed) {
    struct omq_broker *b = s->broker;
    if (!s->persistent || (entry->qos == 0 && entry->parcel))
        return;
    if (entry->parcel)
        omq_parcel_store(b, entry->parcel);
    entry->row = ++b->last_id;
    b->scratch.len = 0;
    for (size_t i = 0; i < entry->id_count; i++)
        omq_buf_u32(&b->scratch, entry->ids[i]);
    OMQ_SAVE(b, "INSERT OR REPLACE INTO queue VALUES (?, ?, ?, ?, ?, ?, 0, ?, ?)",
             OMQ_DB_INT(entry->row), OMQ_DB_INT(s->id), OMQ_DB_INT(entry->kind),
             OMQ_DB_INT(entry->parcel ? entry->parcel->row : 0), OMQ_DB_INT(entry->qos),
             OMQ_DB_INT(entry->retain), OMQ_DB_BLOB(omq_buf_view(&b->scratch)),
             OMQ_DB_INT(postponed));
}

void omq_queue_append(struct omq_session *s, struct omq_entry *entry) {
    store(s, entry, false);
    DL_APPEND(s->queue.waiting, entry);
    omq_broker_wake(s);
}

static void postpone(struct omq_queue *q, struct omq_entry *entry) {
    DL_APPEND(q->postponed, entry);
    q->postponed_bytes += own_size(entry) + parcel_size(entry->parcel);
    q->postponed_local += entry->local;
}

static bool must_wait(const struct omq_session *s, const struct omq_entry *entry) {
    return entry->parcel && omq_retained_may_come(s, entry->parcel->message.topic);
}

void omq_queue_release(struct omq_session *s, bool all) {
    struct omq_queue *q = &s->queue;
    for (struct omq_entry *entry; (entry = q->postponed);) {
        if (must_wait(s, entry)) {
            if (!all)
                return;
            /* The app would take the older value for the newer. */
            omq_retained_settle_all(s, entry->parcel->message.topic);
        }
        DL_DELETE(q->postponed, entry);
        q->postponed_bytes -= own_size(entry) + parcel_size(entry->parcel);
        q->postponed_local -= entry->local;
        if (entry->row) {
            uint64_t row = ++s->broker->last_id; /* rows are in the order of delivery */
            OMQ_SAVE(s->broker, "UPDATE queue SET id = ?, postponed = 0 WHERE id = ?",
                     OMQ_DB_INT(row), OMQ_DB_INT(entry->row));
            entry->row = row;
        }
        DL_APPEND(q->waiting, entry);
        omq_broker_wake(s);
    }
}

/* Once one event waits, all later ones do, or they might pass one from the same publisher. */
void omq_queue_append_live(struct omq_session *s, struct omq_entry *entry) {
    struct omq_queue *q = &s->queue;
    struct omq_broker *b = s->broker;
    if (!q->postponed && !must_wait(s, entry)) {
        omq_queue_append(s, entry);
        return;
    }
    store(s, entry, true);
    postpone(q, entry);
    /* A queue that is half full would pause the network, and with it the answer. */
    if (q->postponed_bytes > b->config.max_queue / 4 || (entry->local && !omq_broker_is_ready(b)))
        omq_queue_release(s, true);
    else if (entry->local)
        omq_broker_watch(b);
}

void omq_queue_mark(struct omq_session *s, enum omq_delivery_kind kind) {
    const struct omq_entry *last = s->queue.postponed ? s->queue.postponed : s->queue.waiting;
    if (last && last->prev->kind == kind)
        return;
    struct omq_entry *entry = omq_entry_new(kind, NULL, 0);
    charge(s, entry);
    omq_queue_append_live(s, entry);
}

static bool fits(const struct omq_session *s) {
    const struct omq_broker *b = s->broker;
    uint64_t all = b->status.queued_bytes, crowded = QUEUES_IN_ALL * b->config.max_queue;
    if (s->queue.bytes >= b->config.max_queue)
        return false;
    return all <= crowded ||
           (s->queue.bytes < NEARLY_EMPTY && (s->connected || all <= crowded + RESERVE));
}

bool omq_queue_admit(struct omq_session *s, struct omq_entry *entry) {
    struct omq_broker *b = s->broker;
    if (fits(s)) {
        charge(s, entry);
        return true;
    }
    entry_free(b, entry);
    omq_queue_mark(s, OMQ_DELIVERY_OVERFLOW);
    b->status.dropped++;
    if (!s->queue.overflowed) {
        s->queue.overflowed = true;
        b->status.gaps++;
        omq_log(OMQ_LOG_WARN,
                "space %s: an app that is %s is too far behind, and is losing events; "
                "raise outbox.max_queue if it should catch up",
                b->name, s->connected ? "connected" : "away");
    }
    return false;
}

static bool take(struct omq_session *s, struct omq_entry *entry) {
    if (s->connected || entry->qos > 0)
        return omq_queue_admit(s, entry);
    entry_free(s->broker, entry);
    return false;
}

void omq_queue_push_retained(struct omq_session *s, struct omq_entry *entry) {
    if (take(s, entry))
        omq_queue_append(s, entry);
}

bool omq_queue_push(struct omq_session *s, struct omq_entry *entry) {
    if (!take(s, entry))
        return false;
    if (omq_history_is_pending(s))
        DL_APPEND(s->queue.deferred, entry);
    else
        omq_queue_append_live(s, entry);
    return s->persistent;
}

void omq_queue_restore(struct omq_session *s, struct omq_entry *entry, bool postponed) {
    charge(s, entry);
    if (entry->parcel)
        entry->parcel->stored_refs++;
    if (entry->packet_id)
        omq_packet_ids_set(&s->queue.used, entry->packet_id, true);
    if (postponed)
        postpone(&s->queue, entry);
    else
        DL_APPEND(s->queue.waiting, entry);
}

static void drop_parcel(struct omq_session *s, struct omq_entry *entry) {
    if (entry->row && entry->parcel)
        omq_parcel_unstore(s->broker, entry->parcel);
    s->queue.bytes -= parcel_size(entry->parcel);
    omq_parcel_drop(s->broker, entry->parcel);
    entry->parcel = NULL;
}

void omq_queue_keep_id_only(struct omq_session *s, struct omq_entry *entry) {
    entry->kind = OMQ_DELIVERY_RELEASE;
    drop_parcel(s, entry);
    if (entry->row)
        s->ticket = OMQ_SAVE(s->broker, "UPDATE queue SET kind = ?, message = 0 WHERE id = ?",
                             OMQ_DB_INT(entry->kind), OMQ_DB_INT(entry->row));
    weigh(s);
}

void omq_queue_discard(struct omq_session *s, struct omq_entry *entry) {
    struct omq_broker *b = s->broker;
    drop_parcel(s, entry);
    if (entry->row)
        OMQ_SAVE(b, "DELETE FROM queue WHERE id = ?", OMQ_DB_INT(entry->row));
    omq_packet_ids_set(&s->queue.used, entry->packet_id, false);
    s->queue.bytes -= own_size(entry);
    b->status.queued_bytes -= own_size(entry);
    b->status.queued_events--;
    entry_free(b, entry);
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
static bool can_pass_on(const struct omq_entry *entry) {
    return entry->group && entry->parcel && (entry->qos < 2 || entry->packet_id == 0);
}

void omq_queue_free(struct omq_session *s, bool ended) {
    struct omq_queue *q = &s->queue;
    omq_queue_rewind(s);
    DL_CONCAT(q->waiting, q->postponed);
    DL_CONCAT(q->waiting, q->deferred);
    for (struct omq_entry *entry = q->waiting, *next; entry; entry = next) {
        next = entry->next;
        if (!ended)
            entry->row = 0;
        else if (can_pass_on(entry))
            omq_route_to_group(entry->group, entry->parcel, entry->local);
        omq_queue_discard(s, entry);
    }
    omq_buf_free(&q->notice_ids);
    free(q->used.bits);
}
