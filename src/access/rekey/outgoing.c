/* What goes to the network. An event that lands after a rotation's record is rejected by every
 * reader, so the outbox keeps each until it is known to have landed before any. One that may not
 * have goes again under the new keys, and the matcher or the readers drop it if it is a repeat. */
#include <stdlib.h>
#include <string.h>

#include "access/rekey/internal.h"

/* Tree mode has no common order. A record that has not come this long after an event's receipt has
 * not overtaken that event at any member. */
#define TREE_DOUBT (90 * OMQ_SECOND)
/* Past this many generations held, the outbox is resealed at once, before it loses its keys. */
#define MANY_GENERATIONS (OMQ_SPACE_MAX_GENERATIONS / 4)

struct serials {
    uint64_t network, broker;
};

struct receipt {
    uint64_t serial;
    omq_time at;
};

void omq_backlog_push(struct omq_backlog *backlog, struct omq_bytes bytes) {
    struct omq_buf *item = omq_alloc(1, sizeof *item);
    omq_buf_put(item, bytes.data, bytes.len);
    omq_deque_push(&backlog->items, item);
    backlog->bytes += sizeof *item + bytes.len;
}

bool omq_backlog_pop(struct omq_backlog *backlog, struct omq_buf *out) {
    struct omq_buf *item = omq_deque_pop(&backlog->items);
    omq_buf_free(out);
    if (!item)
        return false;
    *out = *item;
    backlog->bytes -= sizeof *item + item->len;
    free(item);
    return true;
}

void omq_backlog_free(struct omq_backlog *backlog) {
    struct omq_buf item = {0};
    while (omq_backlog_pop(backlog, &item))
        continue;
    omq_deque_free(&backlog->items);
}

/* In tree mode a later value of generation 0 must not bear an earlier time, whatever the clock. */
void omq_outgoing_publish(struct omq_rekey *k, struct omq_message message) {
    struct omq_buf sealed = {0};
    message.time = omq_rekey_second(k);
    if (message.retain)
        message.time = k->owner.last_second = OMQ_MAX(message.time, k->owner.last_second);
    if (omq_space_seal_under(&sealed, k->space, k->space->control, &message, k->rng, NULL) ==
        OMQ_OK)
        omq_backlog_push(&k->outgoing.control, omq_buf_view(&sealed));
    omq_buf_free(&sealed);
}

bool omq_rekey_is_in_doubt(const struct omq_rekey *k) {
    return !omq_rekey_is_tree(k) && k->outbox.unconfirmed(k->outbox.ctx) != 0;
}

/* --- Resealing --- */

/* Tree mode has no positions. There only a retained write that has spread names an attempt, by its
 * time. */
static size_t add_tree_attempt(struct omq_rekey *k, struct omq_attempt *attempts, size_t count,
                               const struct omq_event *event, struct omq_bytes submission) {
    struct omq_buf storage = {0};
    struct omq_message message = {0};
    if (count == 0 && (event->flags & OMQ_EVENT_RETAIN) &&
        omq_space_open_submission(&message, &storage, k->space, submission) == OMQ_OK)
        attempts[count++] = (struct omq_attempt){event->generation, message.time};
    omq_buf_free(&storage);
    return count;
}

/* After a crash the outbox may not know of a later attempt, so every key period since counts as
 * one. */
static size_t add_attempts(const struct omq_rekey *k, struct omq_attempt *attempts, size_t count,
                           uint32_t generation) {
    const struct omq_key_period *periods = k->keyring.periods;
    for (size_t i = 1; i < k->keyring.period_count && count < OMQ_EVENT_MAX_ATTEMPTS; i++)
        if (periods[i - 1].generation >= generation && periods[i].exact &&
            periods[i].start.log == k->cursor.log)
            attempts[count++] =
                (struct omq_attempt){periods[i - 1].generation, periods[i].start.position};
    return count;
}

static bool reseal(void *ctx, struct omq_buf *out, struct omq_bytes submission,
                   enum omq_progress progress) {
    struct omq_rekey *k = ctx;
    struct omq_attempt attempts[OMQ_EVENT_MAX_ATTEMPTS];
    struct omq_event event;
    if (omq_event_parse_submission(&event, submission) != OMQ_OK)
        return false;
    size_t count = omq_event_read_attempts(attempts, submission);
    if (omq_rekey_is_tree(k) && progress == OMQ_RECEIPTED)
        count = add_tree_attempt(k, attempts, count, &event, submission);
    else if (!omq_rekey_is_tree(k) && progress != OMQ_NOT_TAKEN)
        count = add_attempts(k, attempts, count, event.generation);
    omq_event_write_attempts(out, attempts, count);
    return omq_space_reseal(out, k->space, omq_space_find(k->space, k->space->reading), &event) ==
           OMQ_OK;
}

static void reseal_some(struct omq_rekey *k) {
    struct omq_resealer resealer = {k, k->space->reading, reseal};
    k->outgoing.resealed = k->outbox.reseal(k->outbox.ctx, &resealer);
}

/* A receipt at a record's own position may be for a write that was dropped on account of it. */
static struct omq_cursor before(struct omq_cursor record) {
    return (struct omq_cursor){record.log, record.position - (record.position > 0)};
}

static void forget_what_was_sent(struct omq_rekey_outgoing *o) {
    omq_deque_free_all(&o->in_flight);
    omq_deque_free_all(&o->receipts);
}

void omq_outgoing_rotate(struct omq_rekey *k) {
    struct omq_rekey_outgoing *o = &k->outgoing;
    const struct omq_key_period *period = &k->keyring.periods[k->keyring.period_count - 1];
    bool fell_behind = !o->resealed && k->space->generation_count > MANY_GENERATIONS;
    if (o->resealed && period->exact)
        k->outbox.confirm(k->outbox.ctx, UINT64_MAX, before(period->start));
    forget_what_was_sent(o);
    do
        reseal_some(k);
    while (fell_behind && !o->resealed);
}

void omq_outgoing_resend(struct omq_rekey *k) {
    forget_what_was_sent(&k->outgoing);
    k->outbox.resend(k->outbox.ctx);
}

/* --- Confirming --- */

static uint64_t serial_beyond_doubt(struct omq_rekey *k) {
    struct omq_deque *receipts = &k->outgoing.receipts;
    omq_time now = omq_rekey_now(k);
    uint64_t unconfirmed = k->outbox.unconfirmed(k->outbox.ctx), serial = 0;
    struct receipt *last = receipts->len ? omq_deque_at(receipts, receipts->len - 1) : NULL;
    if (last && last->at > now)
        last->serial = OMQ_MAX(last->serial, unconfirmed);
    else if (unconfirmed > (last ? last->serial : 0))
        omq_deque_push(receipts, omq_dup(&(struct receipt){unconfirmed, now + OMQ_SECOND},
                                         sizeof(struct receipt)));
    for (struct receipt *r; (r = omq_deque_at(receipts, 0)) && now >= r->at + TREE_DOUBT;) {
        serial = r->serial;
        free(omq_deque_pop(receipts));
    }
    return serial;
}

static void confirm(struct omq_rekey *k, struct omq_cursor reached) {
    if (!k->outgoing.resealed || k->sync_lookup || omq_rekey_is_behind(k))
        return;
    uint64_t serial = omq_rekey_is_tree(k) ? serial_beyond_doubt(k) : UINT64_MAX;
    if (!k->outbox.confirm(k->outbox.ctx, serial, reached))
        return;
    forget_what_was_sent(&k->outgoing);
    k->network.wake(k->network.ctx);
}

void omq_outgoing_confirm(struct omq_rekey *k) {
    confirm(k, k->cursor);
}

/* Even a record that brings no new keys has the matcher drop the writes that an earlier one fences.
 */
void omq_outgoing_meet_record(struct omq_rekey *k, uint32_t generation) {
    if (omq_rekey_is_tree(k))
        return;
    confirm(k, before(k->cursor));
    if (generation <= k->space->reading && k->space->guarded)
        omq_outgoing_resend(k);
}

omq_time omq_outgoing_review(struct omq_rekey *k) {
    if (!k->outgoing.resealed)
        reseal_some(k);
    omq_outgoing_confirm(k);
    return k->outgoing.resealed ? OMQ_NEVER : 0;
}

/* --- Sending --- */

/* In a guarded space nothing goes out until we know that no key has been revoked meanwhile. */
static bool apps_must_wait(const struct omq_rekey *k) {
    const struct omq_space *space = k->space;
    return !k->outgoing.resealed || omq_rekey_is_behind(k) || space->lapsed ||
           omq_space_generation(space) > space->reading || omq_owner_must_rotate(k) ||
           (space->guarded && (k->sync_lookup || !k->keyring.confirmed));
}

static bool take_control(struct omq_rekey *k, struct omq_bytes *submission) {
    struct omq_rekey_outgoing *o = &k->outgoing;
    bool taken = omq_backlog_pop(&o->control, &o->lent);
    o->urgent -= o->urgent > 0;
    *submission = omq_buf_view(&o->lent);
    return taken;
}

void omq_outgoing_note_record(struct omq_rekey *k, const struct omq_event *record,
                              uint64_t position) {
    struct omq_fence *fence = &k->outgoing.fence;
    memcpy(fence->slot, record->slot, OMQ_ID_LEN);
    fence->position = OMQ_MAX(fence->position, position);
}

/* A retained write that lands after a record would replace a value that the owner has yet to move.
 * In a guarded space its writer may have been revoked by that record, and never send it again. */
static void add_fence(struct omq_rekey *k, struct omq_bytes *submission) {
    struct omq_rekey_outgoing *o = &k->outgoing;
    struct omq_event event;
    if (!k->space->guarded || omq_rekey_is_tree(k) || o->fence.position == 0 ||
        omq_event_parse_submission(&event, *submission) != OMQ_OK ||
        !(event.flags & OMQ_EVENT_RETAIN))
        return;
    o->lent.len = 0;
    omq_event_write_fence(&o->lent, &o->fence);
    omq_buf_put(&o->lent, submission->data, submission->len);
    *submission = omq_buf_view(&o->lent);
}

static bool take_event(struct omq_rekey *k, struct omq_bytes *submission) {
    struct serials serials = {.network = k->outgoing.serial + 1};
    if (apps_must_wait(k) || !k->broker.next(k->broker.ctx, &serials.broker, submission))
        return false;
    omq_deque_push(&k->outgoing.in_flight, omq_dup(&serials, sizeof serials));
    add_fence(k, submission);
    return true;
}

/* A move under keys that are about to change would show the value to whoever they will shut out. */
static bool take_move(struct omq_rekey *k, struct omq_bytes *submission) {
    struct omq_rekey_outgoing *o = &k->outgoing;
    if (apps_must_wait(k) || !omq_backlog_pop(&o->moves, &o->lent))
        return false;
    o->move_serial = o->serial + 1;
    *submission = omq_buf_view(&o->lent);
    return true;
}

/* The three take turns, so that none can starve another. */
bool omq_outgoing_next(struct omq_rekey *k, uint64_t *serial, struct omq_bytes *submission) {
    static bool (*const sources[])(struct omq_rekey *,
                                   struct omq_bytes *) = {take_control, take_event, take_move};
    struct omq_rekey_outgoing *o = &k->outgoing;
    if (o->urgent > 0)
        o->turn = 0;
    for (size_t tries = 0; tries < OMQ_COUNT(sources); tries++) {
        if (sources[o->turn++ % OMQ_COUNT(sources)](k, submission)) {
            *serial = ++o->serial;
            return true;
        }
    }
    return false;
}

void omq_outgoing_committed(struct omq_rekey *k, uint64_t serial, struct omq_cursor by) {
    struct omq_rekey_outgoing *o = &k->outgoing;
    uint64_t broker_serial = 0;
    o->committed_serial = serial;
    for (struct serials *s; (s = omq_deque_at(&o->in_flight, 0)) && s->network <= serial;) {
        broker_serial = s->broker;
        free(omq_deque_pop(&o->in_flight));
    }
    if (broker_serial)
        k->broker.committed(k->broker.ctx, broker_serial, by);
    omq_outgoing_confirm(k);
}

void omq_outgoing_free(struct omq_rekey_outgoing *o) {
    omq_backlog_free(&o->control);
    omq_backlog_free(&o->moves);
    forget_what_was_sent(o);
    omq_buf_free(&o->lent);
}
