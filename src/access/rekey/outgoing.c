/* What goes to the network. An event that lands after a rotation's record is rejected by every
 * reader, so the outbox keeps each until it is known to have landed before any. One that may not
 * have goes again under the new keys, and the matcher or the readers drop it if it is a repeat. */
#include <stdlib.h>
#include <string.h>

#include "access/rekey/internal.h"
#include "base/log.h"

/* Tree mode has no common order. A record that has not come this long after an event's receipt has
 * not overtaken that event at any member. */
#define TREE_DOUBT (90 * OMQ_SECOND)
/* Past this many generations held, the outbox is resealed at once, before it loses its keys. */
#define MANY_GENERATIONS (OMQ_SPACE_MAX_GENERATIONS / 4)

struct receipt {
    uint64_t serial;
    omq_time at;
};

/* In tree mode a later value of generation 0 must not bear an earlier time, whatever the clock. */
void omq_outgoing_publish(struct omq_rekey *k, struct omq_message message) {
    struct omq_buf sealed = {0};
    message.time = omq_rekey_second(k);
    if (message.retain)
        message.time = k->owner.last_second = OMQ_MAX(message.time, k->owner.last_second);
    if (omq_space_seal_under(&sealed, k->space, k->space->control, &message, k->rng, NULL) ==
        OMQ_OK)
        omq_outbox_put(k->outbox, OMQ_OUTBOX_CONTROL, omq_buf_view(&sealed));
    omq_buf_free(&sealed);
}

bool omq_rekey_is_in_doubt(const struct omq_rekey *k) {
    return !omq_rekey_is_tree(k) && omq_outbox_unconfirmed(k->outbox) != 0;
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

bool omq_outgoing_reseal(void *rekey, struct omq_buf *out, const struct omq_outbox_entry *entry) {
    struct omq_rekey *k = rekey;
    struct omq_bytes submission = entry->submission;
    struct omq_attempt attempts[OMQ_EVENT_MAX_ATTEMPTS];
    struct omq_event event;
    if (omq_event_parse_submission(&event, submission) != OMQ_OK)
        return false;
    size_t count = omq_event_read_attempts(attempts, submission);
    if (omq_rekey_is_tree(k) && entry->progress == OMQ_RECEIPTED)
        count = add_tree_attempt(k, attempts, count, &event, submission);
    else if (!omq_rekey_is_tree(k) && entry->progress != OMQ_NOT_TAKEN)
        count = add_attempts(k, attempts, count, event.generation);
    omq_event_write_attempts(out, attempts, count);
    enum omq_err err =
        omq_space_reseal(out, k->space, omq_space_find(k->space, k->space->reading), &event);
    k->dropped += err != OMQ_OK;
    return err == OMQ_OK;
}

static void reseal_some(struct omq_rekey *k) {
    k->resealed = omq_outbox_reseal(k->outbox, k->space->reading);
    if (k->dropped > 0)
        omq_log(OMQ_LOG_WARN, "space %s: dropped %zu unsent events that its grant no longer allows",
                k->name, k->dropped);
    k->dropped = 0;
}

/* A receipt at a record's own position may be for a write that was dropped on account of it. */
static struct omq_cursor before(struct omq_cursor record) {
    return (struct omq_cursor){record.log, record.position - (record.position > 0)};
}

void omq_outgoing_rotate(struct omq_rekey *k) {
    const struct omq_key_period *period = &k->keyring.periods[k->keyring.period_count - 1];
    bool fell_behind = !k->resealed && k->space->generation_count > MANY_GENERATIONS;
    if (k->resealed && period->exact)
        omq_outbox_confirm(k->outbox, UINT64_MAX, before(period->start));
    omq_deque_free_all(&k->receipts);
    do
        reseal_some(k);
    while (fell_behind && !k->resealed);
}

/* --- Confirming --- */

static uint64_t serial_beyond_doubt(struct omq_rekey *k) {
    struct omq_deque *receipts = &k->receipts;
    omq_time now = omq_rekey_now(k);
    uint64_t unconfirmed = omq_outbox_unconfirmed(k->outbox), serial = 0;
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
    if (!k->resealed || k->sync_lookup || omq_rekey_is_behind(k))
        return;
    uint64_t serial = omq_rekey_is_tree(k) ? serial_beyond_doubt(k) : UINT64_MAX;
    if (omq_outbox_confirm(k->outbox, serial, reached))
        omq_deque_free_all(&k->receipts);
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
        omq_outbox_resend(k->outbox);
}

omq_time omq_outgoing_review(struct omq_rekey *k) {
    if (!k->resealed)
        reseal_some(k);
    omq_outgoing_confirm(k);
    return k->resealed ? OMQ_NEVER : 0;
}

/* --- Sending --- */

/* In a guarded space nothing goes out until we know that no key has been revoked meanwhile. */
bool omq_outgoing_may_send(void *rekey) {
    const struct omq_rekey *k = rekey;
    const struct omq_space *space = k->space;
    return k->resealed && !omq_rekey_is_behind(k) && !space->lapsed &&
           omq_space_generation(space) <= space->reading && !omq_owner_must_rotate(k) &&
           (!space->guarded || (!k->sync_lookup && k->keyring.confirmed));
}

void omq_outgoing_note_record(struct omq_rekey *k, const struct omq_event *record,
                              uint64_t position) {
    struct omq_fence *fence = &k->outbox->fence;
    if (!k->space->guarded || omq_rekey_is_tree(k))
        return;
    memcpy(fence->slot, record->slot, OMQ_ID_LEN);
    fence->position = OMQ_MAX(fence->position, position);
}
