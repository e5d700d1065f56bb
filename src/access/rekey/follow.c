/* Every member's side of a rotation: from its record, through the keys, to the new generation. */
#include <string.h>

#include "access/rekey/internal.h"
#include "base/log.h"
#include "space/keys.h"

#define LOOK_INTERVAL OMQ_SECOND

void omq_follow_sync(struct omq_rekey *k) {
    omq_rekey_forget(k, &k->sync_lookup);
    if (k->space->is_owner)
        k->latest = k->owner.told = k->mover.told = 0;
    k->space->moved = 0;
    omq_mover_stop(k);
    k->sync_lookup = omq_rekey_ask_retained(k, 0, OMQ_ROTATION_FILTER);
    omq_recovery_begin(k);
}

static void stop_asking(struct omq_rekey *k) {
    if (k->answer_subscription)
        k->network.unsubscribe(k->network.ctx, k->answer_subscription);
    k->answer_subscription = k->space->awaited_answer = 0;
}

static void start_asking(struct omq_rekey *k) {
    struct omq_buf topic = {0};
    stop_asking(k);
    omq_rng_fill(k->rng, k->nonce, sizeof k->nonce);
    omq_answer_topic(&topic, k->nonce);
    k->answer_subscription = omq_rekey_subscribe(k, omq_buf_view(&topic), 0);
    k->space->awaited_answer = omq_rekey_token(k, omq_buf_view(&topic));
    k->asks = 0;
    k->next_ask = 0;
    omq_buf_free(&topic);
}

/* A log keeps the ask until the owner is back, so there only an answer lost in a crash needs
 * another. Without a log, only asking again reaches the owner. */
static void send_ask(struct omq_rekey *k, omq_time now) {
    omq_time first = omq_rekey_is_tree(k) ? 5 * OMQ_SECOND : OMQ_MINUTE;
    omq_time wait = first << OMQ_MIN(k->asks, omq_rekey_is_tree(k) ? 3U : 8U);
    struct omq_buf ask = {0};
    k->asks++;
    k->next_ask = now + wait / 2 + omq_rng_below(k->rng, wait / 2);
    omq_outbox_discard(k->outbox, OMQ_OUTBOX_CONTROL); /* an earlier ask */
    if (omq_ask_write(&ask, k->space, k->nonce, k->space->reading, omq_rekey_second(k), k->rng) ==
        OMQ_OK)
        omq_outgoing_publish(k, (struct omq_message){.topic = omq_bytes_of(OMQ_ASK_TOPIC),
                                                     .payload = omq_buf_view(&ask)});
    omq_buf_free(&ask);
}

static void add_period(struct omq_keyring *ring, struct omq_key_period period) {
    if (ring->period_count == OMQ_COUNT(ring->periods))
        memmove(ring->periods, ring->periods + 1, --ring->period_count * sizeof *ring->periods);
    ring->periods[ring->period_count++] = period;
    ring->confirmed = true;
}

/* Puts a generation in force from the awaited record on, and reads the log again from there. */
static void enter(struct omq_rekey *k, uint32_t generation) {
    struct omq_notice notice = k->waiting;
    struct omq_key_period period = {
        .generation = generation,
        .start = notice.at,
        .time = OMQ_MAX(notice.time, omq_rekey_second(k) * OMQ_SECOND),
        .exact = notice.previous == k->space->reading && !omq_rekey_is_tree(k),
    };
    if (k->space->is_owner && !k->keyring.unmoved)
        k->keyring.unmoved = k->space->reading;
    k->waiting.generation = 0;
    k->latest = OMQ_MAX(k->latest, generation);
    add_period(&k->keyring, period);
    omq_rekey_apply_periods(k);
    omq_rekey_store(k);
    omq_log(OMQ_LOG_INFO, "space %s: generation %u of its keys is in force", k->name, generation);

    stop_asking(k);
    omq_outgoing_rotate(k);
    /* The record may be older than anything that our apps subscribed to. */
    if (notice.at.log != k->cursor.log || notice.at.position < k->first_cursor.position)
        notice.at = k->first_cursor;
    omq_rekey_reread(k, notice.at, notice.heard);
}

static void note(struct omq_rekey *k, uint32_t generation) {
    k->latest = OMQ_MAX(k->latest, generation);
    if (generation >= k->space->reading && !k->keyring.confirmed) {
        k->keyring.confirmed = true;
        omq_rekey_store(k);
    }
}

static void follow(struct omq_rekey *k, struct omq_notice notice, struct omq_bytes record) {
    /* With a log, a record that comes while we wait will come again. */
    if (notice.generation <= OMQ_MAX(k->space->reading, k->waiting.generation) ||
        k->space->lapsed || (k->waiting.generation && !omq_rekey_is_tree(k)))
        return;
    notice.heard = k->waiting.generation ? k->waiting.heard : omq_rekey_now(k);
    k->waiting = notice;
    k->refusal.cause[0] = '\0';
    if (k->space->is_owner) {
        omq_owner_note_record(k, notice.generation);
        omq_space_add(k->space, omq_space_derive(k->space, notice.generation));
    } else {
        omq_rotation_take(k->space, record, k->standing.delegated);
    }
    if (omq_space_find(k->space, notice.generation))
        enter(k, notice.generation);
    else
        start_asking(k);
}

static struct omq_notice notice_of(const struct omq_message *record, struct omq_cursor at) {
    return (struct omq_notice){.generation = omq_rotation_generation(record->payload),
                               .at = at,
                               .time = record->time * OMQ_SECOND};
}

void omq_follow_record(struct omq_rekey *k, const struct omq_message *record,
                       struct omq_cursor at) {
    struct omq_notice notice = notice_of(record, at);
    notice.previous = omq_rotation_previous(record->payload);
    omq_outgoing_meet_record(k, notice.generation);
    /* The log had lost it, so members who missed the first were under other keys than the rest. */
    if (notice.previous == notice.generation && notice.generation > 1 && !omq_rekey_is_tree(k))
        k->broker.gap(k->broker.ctx);
    note(k, notice.generation);
    follow(k, notice, record->payload);
}

void omq_follow_retained(struct omq_rekey *k, const struct omq_message *record, uint64_t position) {
    struct omq_notice notice = notice_of(record, (struct omq_cursor){k->cursor.log, position});
    note(k, notice.generation);
    if (notice.generation <= k->space->reading)
        return;
    k->ahead = notice;
    k->ahead_record.len = 0;
    omq_buf_put(&k->ahead_record, record->payload.data, record->payload.len);
}

void omq_follow_moved(struct omq_rekey *k, const struct omq_message *moved) {
    struct omq_reader r = omq_reader_of(moved->payload);
    uint32_t generation = omq_reader_u32(&r);
    k->space->moved = OMQ_MAX(k->space->moved, generation);
}

/* The record is older than our subscription, or fell into a gap. */
static void catch_up(struct omq_rekey *k) {
    struct omq_notice notice = k->ahead;
    if (!notice.generation || (k->waiting.generation && !omq_rekey_is_tree(k)) ||
        k->cursor.log == 0 || k->space->lapsed ||
        (k->cursor.log == notice.at.log && k->cursor.position < notice.at.position))
        return;
    k->ahead.generation = 0;
    if (notice.at.log == 0)
        notice.at.log = k->cursor.log;
    follow(k, notice, omq_buf_view(&k->ahead_record));
    omq_buf_free(&k->ahead_record);
}

/* A generation with no keys in it denies everything, and says so to the apps. */
static void accept_refusal(struct omq_rekey *k, uint32_t last) {
    struct omq_generation *none = omq_generation_bare(omq_space_newest(k->space));
    none->number = last;
    omq_space_add(k->space, none);
    omq_log(OMQ_LOG_WARN, "space %s: %s", k->name, k->refusal.cause);
}

void omq_follow_answer(struct omq_rekey *k, const struct omq_message *answer) {
    uint32_t last;
    if (!k->answer_subscription)
        return;
    enum omq_err err = omq_answer_take(k->space, answer->payload, k->nonce, &last, &k->refusal);
    uint32_t awaited = k->waiting.generation;
    /* An expiry may be the fault of the owner's clock, so we keep our place and ask again. */
    if ((err != OMQ_OK && err != OMQ_ERR_DENIED) || last < awaited)
        return;
    memcpy(k->keyring.presented, k->standing.hash, sizeof k->keyring.presented);
    stop_asking(k);
    if (!awaited) {
        omq_rekey_store(k);
        k->host.requery(k->host.ctx, 0);
        return;
    }
    if (err == OMQ_ERR_DENIED)
        accept_refusal(k, last);
    bool skips = !omq_space_find(k->space, awaited);
    if (skips && err == OMQ_OK)
        k->broker.gap(k->broker.ctx);
    if (omq_space_find(k->space, skips ? last : awaited))
        enter(k, skips ? last : awaited);
}

/* In tree mode every node holds the retained record, so looking at it sends nothing, while a
 * subscription would cost each member a tree of its own. */
static omq_time look(struct omq_rekey *k, omq_time now) {
    if (!omq_rekey_is_tree(k) || k->look_lookup || k->sync_lookup)
        return OMQ_NEVER;
    if (now >= k->next_look) {
        k->next_look = now + LOOK_INTERVAL;
        k->look_lookup = omq_rekey_ask_retained(k, 0, OMQ_ROTATION_FILTER);
    }
    return k->next_look;
}

omq_time omq_follow_review(struct omq_rekey *k) {
    omq_time now = omq_rekey_now(k);
    catch_up(k);
    bool unpresented = k->space->has_identity && !k->space->is_owner && k->standing.has_rights &&
                       memcmp(k->keyring.presented, k->standing.hash, OMQ_HASH_LEN) != 0;
    if (unpresented && !k->answer_subscription && !k->sync_lookup && !omq_rekey_is_behind(k))
        start_asking(k);
    if (k->answer_subscription && now >= k->next_ask)
        send_ask(k, now);
    omq_time deadline = look(k, now);
    return k->answer_subscription ? omq_time_min(deadline, k->next_ask) : deadline;
}
