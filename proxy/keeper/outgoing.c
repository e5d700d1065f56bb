/* What goes to the network. An event that lands after a rotation's record is rejected by every
 * reader, so each is kept until it is known to have landed before any; if that is in doubt it is
 * sent again under the new keys, and readers drop the repeat by its message id. */
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "proxy/keeper/internal.h"

#define MAX_SENT_BYTES (64 * OMQ_MIB)
/* Tree mode has no common order. What was sent this long before a record has arrived before it. */
#define TREE_DOUBT (30 * OMQ_SECOND)
#define TREE_KEEP (3 * TREE_DOUBT)

struct omq_submission {
    uint64_t serial, broker_serial;
    struct omq_cursor by;
    omq_time sent_at;
    size_t len;
    uint8_t data[];
};

static struct omq_submission *new_submission(struct omq_bytes bytes, uint64_t broker_serial) {
    struct omq_submission *s = omq_alloc(1, sizeof *s + bytes.len);
    s->broker_serial = broker_serial;
    s->len = bytes.len;
    memcpy(s->data, bytes.data, bytes.len);
    return s;
}

void omq_outgoing_push(struct omq_keeper *k, struct omq_bytes submission) {
    omq_deque_push(&k->outgoing.own, new_submission(submission, 0));
    k->outgoing.own_bytes += submission.len;
}

void omq_outgoing_publish(struct omq_keeper *k, struct omq_message message) {
    struct omq_buf sealed = {0};
    message.time = omq_keeper_now(k) / OMQ_SECOND;
    if (message.payload.len <= k->network.max_event(k->network.ctx) &&
        omq_space_seal_under(&sealed, k->space, k->space->control, &message, k->rng, NULL) ==
            OMQ_OK)
        omq_outgoing_push(k, omq_buf_view(&sealed));
    else
        omq_log(OMQ_LOG_WARN, "space %s: a message about keys is larger than the network takes",
                k->name);
    omq_buf_free(&sealed);
}

bool omq_outgoing_is_drained(const struct omq_keeper *k) {
    return k->outgoing.own.len == 0 && k->outgoing.committed_serial >= k->outgoing.own_serial;
}

bool omq_keeper_is_in_doubt(const struct omq_keeper *k) {
    return !omq_keeper_is_tree(k) && k->outgoing.sent.len + k->outgoing.again.len > 0;
}

/* In a guarded space nothing goes out until we know that no key has been revoked meanwhile. */
static bool apps_must_wait(const struct omq_keeper *k) {
    return omq_keeper_is_behind(k) || omq_space_generation(k->space) > k->space->reading ||
           (k->space->guarded && (k->sync_question || !k->keyring.confirmed)) ||
           (!omq_keeper_is_tree(k) && k->outgoing.sent_bytes > MAX_SENT_BYTES);
}

/* Where it is cheap, the outbox itself keeps what is in doubt, and a crash cannot lose it. */
static bool outbox_waits(const struct omq_keeper *k) {
    return k->space->guarded && !omq_keeper_is_tree(k);
}

static void report(struct omq_keeper *k, uint64_t broker_serial, struct omq_cursor by) {
    if (broker_serial <= k->outgoing.reported)
        return;
    k->outgoing.reported = broker_serial;
    k->broker.committed(k->broker.ctx, broker_serial, by);
}

/* Returns the submission under the generation in force, or NULL if it may no longer be sent. */
static struct omq_submission *bring_up_to_date(struct omq_keeper *k, struct omq_submission *s) {
    struct omq_event event;
    struct omq_buf sealed = {0};
    if (omq_event_parse(&event, OMQ_BYTES(s->data, s->len)) != OMQ_OK ||
        event.generation == k->space->reading)
        return s;
    struct omq_submission *fresh = NULL;
    if (omq_event_parse_submission(&event, OMQ_BYTES(s->data, s->len)) == OMQ_OK &&
        omq_space_reseal(&sealed, k->space, omq_space_newest(k->space), &event) == OMQ_OK)
        fresh = new_submission(omq_buf_view(&sealed), s->broker_serial);
    omq_buf_free(&sealed);
    free(s);
    return fresh;
}

static struct omq_submission *take_from_apps(struct omq_keeper *k) {
    struct omq_outgoing *o = &k->outgoing;
    struct omq_submission *s = NULL;
    size_t dropped = 0;
    while (!s && !apps_must_wait(k)) {
        uint64_t serial;
        struct omq_bytes bytes;
        s = omq_deque_pop(&o->again);
        if (!s && !k->broker.next(k->broker.ctx, &serial, &bytes))
            break;
        s = s ? s : new_submission(bytes, serial);
        serial = s->broker_serial;
        s = bring_up_to_date(k, s);
        if (!s && serial > o->reported) {
            dropped++;
            o->dropped_serial = serial;
        }
    }
    if (dropped > 0) {
        omq_log(OMQ_LOG_WARN, "space %s: dropped %zu unsent events that its grant no longer allows",
                k->name, dropped);
        omq_outgoing_retire(k);
    }
    return s;
}

static void keep(struct omq_keeper *k, struct omq_submission *s) {
    struct omq_event event;
    s->sent_at = omq_keeper_is_tree(k) ? omq_keeper_now(k) : 0;
    omq_deque_push(&k->outgoing.sent, s);
    k->outgoing.sent_bytes += sizeof *s + s->len;
    if (k->keyring.unswept && omq_event_parse(&event, OMQ_BYTES(s->data, s->len)) == OMQ_OK)
        omq_carry_touch(k, &event);
}

/* The keeper's own and the apps' take turns, so that neither can starve the other. The owner's
 * corrections to retained values go first, or they could undo what its apps write next. */
bool omq_outgoing_next(struct omq_keeper *k, uint64_t *serial, struct omq_bytes *submission) {
    struct omq_outgoing *o = &k->outgoing;
    free(o->lent);
    o->lent = NULL;
    bool apps_first = o->own.len == 0 || (o->apps_turn && o->urgent == 0);
    struct omq_submission *s = apps_first ? take_from_apps(k) : NULL;
    o->apps_turn = s == NULL;
    if (s) {
        keep(k, s);
    } else if ((s = o->lent = omq_deque_pop(&o->own))) {
        o->own_bytes -= s->len;
        o->own_serial = o->serial + 1;
        o->urgent -= o->urgent > 0;
    } else {
        return false;
    }
    *serial = s->serial = ++o->serial;
    *submission = OMQ_BYTES(s->data, s->len);
    return true;
}

void omq_outgoing_committed(struct omq_keeper *k, uint64_t serial, struct omq_cursor by) {
    struct omq_outgoing *o = &k->outgoing;
    uint64_t broker_serial = 0;
    o->committed_serial = serial;
    for (struct omq_submission *s;
         (s = omq_deque_at(&o->sent, o->committed)) && s->serial <= serial; o->committed++) {
        s->by = by;
        broker_serial = s->broker_serial;
    }
    if (!outbox_waits(k))
        report(k, broker_serial, by);
    omq_outgoing_retire(k);
}

static bool is_safe(const struct omq_keeper *k, const struct omq_submission *s) {
    if (omq_keeper_is_tree(k) && k->outgoing.sent_bytes > MAX_SENT_BYTES / 4)
        return true;
    if (k->sync_question || omq_keeper_is_behind(k))
        return false;
    if (omq_keeper_is_tree(k))
        return omq_time_since(omq_keeper_now(k), s->sent_at) > TREE_KEEP;
    /* A cursor in another log means that this one was replaced; no cursor yet means nothing. */
    if (s->by.log != k->cursor.log)
        return k->cursor.log != 0;
    return s->by.position <= k->cursor.position;
}

static struct omq_submission *pop_sent(struct omq_outgoing *o) {
    struct omq_submission *s = omq_deque_pop(&o->sent);
    o->sent_bytes -= sizeof *s + s->len;
    o->committed -= o->committed > 0;
    return s;
}

void omq_outgoing_retire(struct omq_keeper *k) {
    struct omq_outgoing *o = &k->outgoing;
    bool was_full = o->sent_bytes > MAX_SENT_BYTES;
    uint64_t broker_serial = 0;
    while (o->committed > 0 && is_safe(k, omq_deque_at(&o->sent, 0))) {
        struct omq_submission *s = pop_sent(o);
        broker_serial = s->broker_serial;
        free(s);
    }
    if (o->again.len == 0 && (outbox_waits(k) ? 0 : o->committed) == o->sent.len)
        broker_serial = OMQ_MAX(broker_serial, o->dropped_serial);
    report(k, broker_serial, k->cursor);
    if (was_full)
        k->network.wake(k->network.ctx);
}

void omq_outgoing_rewind(struct omq_keeper *k, omq_time record_time) {
    struct omq_outgoing *o = &k->outgoing;
    struct omq_deque again = {0};
    while (o->sent.len > 0) {
        bool committed = o->committed > 0;
        struct omq_submission *s = pop_sent(o);
        if (committed && omq_keeper_is_tree(k) && s->sent_at + TREE_DOUBT < record_time)
            free(s);
        else
            omq_deque_push(&again, s);
    }
    while (o->again.len > 0)
        omq_deque_push(&again, omq_deque_pop(&o->again));
    omq_deque_free(&o->again);
    o->again = again;
}

void omq_outgoing_free(struct omq_outgoing *o) {
    omq_deque_free_all(&o->own);
    omq_deque_free_all(&o->again);
    omq_deque_free_all(&o->sent);
    free(o->lent);
}
