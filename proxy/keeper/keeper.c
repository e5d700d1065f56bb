/* The keeper's life, and its two faces. */
#include <stdlib.h>
#include <string.h>

#include "proxy/keeper/internal.h"
#include "space/keys.h"
#include "space/selector.h"

omq_time omq_keeper_now(const struct omq_keeper *k) {
    return k->host.now(k->host.ctx);
}

omq_time omq_keeper_instant(uint64_t second) {
    return second < OMQ_NEVER / OMQ_SECOND ? second * OMQ_SECOND : OMQ_NEVER;
}

void omq_keeper_apply_eras(struct omq_keeper *k) {
    const struct omq_keyring *ring = &k->keyring;
    struct omq_space *space = k->space;
    space->reading = ring->eras[ring->era_count - 1].generation;
    space->past_count = OMQ_MIN(ring->era_count - 1, OMQ_COUNT(space->past));
    for (size_t i = 0; i < space->past_count; i++) {
        const struct omq_era *era = &ring->eras[ring->era_count - 1 - space->past_count + i];
        space->past[i].generation = era[0].generation;
        space->past[i].ended = era[1].time;
    }
}

bool omq_keeper_is_tree(const struct omq_keeper *k) {
    return k->space->mode == OMQ_MODE_TREE;
}

bool omq_keeper_is_behind(const struct omq_keeper *k) {
    return k->latest > k->space->reading;
}

void omq_keeper_store(struct omq_keeper *k) {
    k->host.store(k->host.ctx, &k->keyring);
}

uint64_t omq_keeper_subscribe(struct omq_keeper *k, struct omq_bytes topic, omq_time since) {
    struct omq_buf query = {0};
    uint64_t id = ++k->last_id;
    if (omq_filter_query(&query, k->space->control, topic) == OMQ_OK)
        k->network.subscribe(k->network.ctx, id, omq_buf_view(&query), since, omq_keeper_now(k));
    omq_buf_free(&query);
    return id;
}

uint64_t omq_keeper_ask_retained(struct omq_keeper *k, uint32_t generation, const char *filter) {
    const struct omq_generation *keys = omq_space_find(k->space, generation);
    struct omq_buf query = {0};
    uint64_t id = ++k->last_id;
    bool asked =
        keys && omq_filter_query(&query, keys, omq_bytes_of(filter)) == OMQ_OK &&
        k->network.ask(k->network.ctx, id,
                       &(struct omq_question){OMQ_ASK_RETAINED, omq_buf_view(&query)}) == OMQ_OK;
    omq_buf_free(&query);
    return asked ? id : 0;
}

void omq_keeper_review(struct omq_keeper *k) {
    omq_time deadline = omq_follow_review(k);
    if (k->space->is_owner)
        deadline = omq_time_min(deadline, omq_owner_review(k));
    omq_outgoing_retire(k);
    k->host.wake_at(k->host.ctx, deadline);
    k->network.wake(k->network.ctx);
}

/* --- The listener that the network calls --- */

static bool on_next(void *ctx, uint64_t *serial, struct omq_bytes *submission) {
    return omq_outgoing_next(ctx, serial, submission);
}

static void on_committed(void *ctx, uint64_t serial, struct omq_cursor by) {
    struct omq_keeper *k = ctx;
    omq_outgoing_committed(k, serial, by);
    if (k->owner.phase == OMQ_PHASE_CLEARING)
        omq_keeper_review(k);
}

static void move(struct omq_keeper *k, struct omq_cursor to) {
    if (k->first_cursor.log != to.log)
        k->first_cursor = to;
    k->cursor = to;
}

static void moved(struct omq_keeper *k) {
    if (k->ahead.generation)
        omq_keeper_review(k);
    else
        omq_outgoing_retire(k);
}

static void on_advanced(void *ctx, struct omq_cursor to) {
    struct omq_keeper *k = ctx;
    move(k, to);
    if (!k->waiting.generation)
        k->broker.advanced(k->broker.ctx, to);
    moved(k);
}

static bool is_on(const struct omq_message *message, const char *topic) {
    return omq_bytes_equal(message->topic, omq_bytes_of(topic));
}

static void on_control(struct omq_keeper *k, struct omq_cursor at, const struct omq_event *event) {
    struct omq_buf storage = {0};
    struct omq_message message;
    bool opened = omq_space_open_control(&message, &storage, k->space, event) == OMQ_OK;
    if (opened && is_on(&message, OMQ_RECORD_TOPIC))
        omq_follow_record(k, &message, at);
    else if (opened && is_on(&message, OMQ_ASK_TOPIC))
        omq_owner_ask(k, &message);
    else if (opened)
        omq_follow_answer(k, &message);
    omq_buf_free(&storage);
    if (!k->waiting.generation)
        k->broker.advanced(k->broker.ctx, k->cursor);
    omq_keeper_review(k);
}

static void on_deliver(void *ctx, struct omq_cursor at, struct omq_bytes bytes) {
    struct omq_keeper *k = ctx;
    struct omq_event event;
    bool parsed = omq_event_parse(&event, bytes) == OMQ_OK;
    move(k, at);
    if (parsed && event.generation == 0) {
        on_control(k, at, &event);
    } else if (parsed && event.generation == k->space->reading && !k->waiting.generation) {
        k->broker.deliver(k->broker.ctx, at, bytes);
        moved(k);
    } else {
        on_advanced(k, at);
    }
}

static void on_gap(void *ctx) {
    struct omq_keeper *k = ctx;
    k->broker.gap(k->broker.ctx);
    omq_follow_sync(k); /* a record may be among what was lost */
}

/* Whether a generation was in force at a position of the present log. */
static bool was_in_force(const struct omq_keeper *k, uint32_t generation, uint64_t position) {
    const struct omq_era *eras = k->keyring.eras;
    for (size_t i = 0; i < k->keyring.era_count; i++) {
        if (eras[i].generation != generation)
            continue;
        bool begun = eras[i].start.log != k->cursor.log || position > eras[i].start.position;
        return i + 1 == k->keyring.era_count ||
               (begun && !omq_keeper_is_tree(k) && eras[i + 1].start.log == k->cursor.log &&
                position <= eras[i + 1].start.position);
    }
    return false;
}

/* While we are behind, the broker's questions stay open, and it puts them again with new keys. */
static void on_answer(void *ctx, uint64_t question, uint64_t position, struct omq_bytes bytes) {
    struct omq_keeper *k = ctx;
    struct omq_event event;
    struct omq_message record;
    struct omq_buf storage = {0};
    if (omq_event_parse(&event, bytes) != OMQ_OK)
        return;
    if (question < OMQ_KEEPER_FIRST_ID) {
        if (!omq_keeper_is_behind(k) && was_in_force(k, event.generation, position))
            k->broker.answer(k->broker.ctx, question, position, bytes);
    } else if (question == k->owner.question) {
        omq_carry_value(k, position, &event);
    } else if (question == k->look_question && memcmp(event.id, k->looked_at, OMQ_ID_LEN) == 0) {
        return;
    } else if (omq_space_open_control(&record, &storage, k->space, &event) == OMQ_OK &&
               is_on(&record, OMQ_RECORD_TOPIC)) {
        memcpy(k->looked_at, event.id, OMQ_ID_LEN);
        omq_follow_retained(k, &record, position);
    }
    omq_buf_free(&storage);
}

static void on_answered(void *ctx, uint64_t question, bool complete) {
    struct omq_keeper *k = ctx;
    if (question < OMQ_KEEPER_FIRST_ID) {
        if (omq_keeper_is_behind(k))
            return;
        k->questions--;
        k->broker.answered(k->broker.ctx, question, complete);
        return;
    }
    if (question == k->owner.question) {
        omq_carry_answered(k);
    } else if (question == k->look_question) {
        k->look_question = 0;
    } else if (question == k->sync_question) {
        k->sync_question = 0;
        if (k->space->is_owner)
            omq_owner_synced(k);
    }
    omq_keeper_review(k);
}

struct omq_network_listener omq_keeper_listener(struct omq_keeper *k) {
    return (struct omq_network_listener){
        .ctx = k,
        .next = on_next,
        .committed = on_committed,
        .deliver = on_deliver,
        .advanced = on_advanced,
        .gap = on_gap,
        .answer = on_answer,
        .answered = on_answered,
    };
}

/* --- Life --- */

/* The broker stores its cursor later than we store an era. If it resumes from before a record, it
 * must still read the older generation up to there. */
static void resume_era(struct omq_keeper *k) {
    struct omq_keyring *ring = &k->keyring;
    while (ring->era_count > 1 && !omq_keeper_is_tree(k)) {
        const struct omq_era *era = &ring->eras[ring->era_count - 1];
        if (era->start.log != k->cursor.log || era->start.position <= k->cursor.position)
            break;
        ring->era_count--;
    }
    if (ring->era_count == 0 ||
        !omq_space_find(k->space, ring->eras[ring->era_count - 1].generation)) {
        ring->eras[0] = (struct omq_era){k->space->generations[0]->number};
        ring->era_count = 1;
    }
    omq_keeper_apply_eras(k);
    if (ring->unswept >= k->space->reading)
        ring->unswept = 0;
}

static void take_stock(struct omq_keeper *k) {
    k->standing = omq_standing_of(k->space, omq_keeper_now(k) / OMQ_SECOND);
    k->space->lapsed = !k->standing.has_rights && !k->space->is_public;
    if (k->space->is_owner)
        omq_owner_note_expiries(k);
}

struct omq_keeper *omq_keeper_new(const struct omq_keeper_config *config) {
    struct omq_keeper *k = omq_alloc(1, sizeof *k);
    k->space = config->space;
    k->name = omq_strdup(config->name);
    k->keyring = config->keyring;
    k->host = config->host;
    k->broker = config->broker;
    k->cursor = k->first_cursor = config->cursor;
    k->rng = config->rng;
    k->last_id = OMQ_KEEPER_FIRST_ID;
    resume_era(k);
    take_stock(k);
    return k;
}

void omq_keeper_begin(struct omq_keeper *k) {
    struct omq_keyring *ring = &k->keyring;
    omq_time since = ring->first_start;
    if (ring->first_start == 0) {
        ring->first_start = omq_keeper_now(k);
        ring->confirmed = k->space->reading == 1 || !k->space->guarded || k->space->is_owner;
        /* A delegate shows its chain at once, so that the owner learns when it expires. */
        if (!k->standing.delegated && k->space->generation_count == 1)
            memcpy(ring->presented, k->standing.hash, sizeof ring->presented);
        omq_keeper_store(k);
    }
    if (!omq_keeper_is_tree(k))
        omq_keeper_subscribe(k, omq_bytes_of(OMQ_RECORD_TOPIC), since);
    if (k->space->is_owner && k->space->guarded)
        omq_keeper_subscribe(k, omq_bytes_of(OMQ_ASK_TOPIC), since);
    omq_follow_sync(k);
    omq_keeper_review(k);
}

void omq_keeper_refresh(struct omq_keeper *k) {
    bool was_lapsed = k->space->lapsed;
    uint8_t hash[OMQ_HASH_LEN];
    memcpy(hash, k->standing.hash, sizeof hash);
    take_stock(k);
    if (was_lapsed != k->space->lapsed || memcmp(hash, k->standing.hash, sizeof hash) != 0)
        k->host.requery(k->host.ctx, 0);
    omq_keeper_review(k);
}

void omq_keeper_work(struct omq_keeper *k) {
    if (omq_keeper_now(k) / OMQ_SECOND >= k->standing.next_expiry)
        omq_keeper_refresh(k);
    else
        omq_keeper_review(k);
}

void omq_keeper_free(struct omq_keeper *k) {
    if (!k)
        return;
    omq_outgoing_free(&k->outgoing);
    omq_carry_free(&k->owner);
    omq_buf_free(&k->ahead_record);
    free(k->name);
    free(k);
}

const struct omq_keyring *omq_keeper_keyring(const struct omq_keeper *k) {
    return &k->keyring;
}

bool omq_keeper_problem(const struct omq_keeper *k, struct omq_diag *out) {
    const char *cause = NULL;
    const char *hint = "the owner's gateway must be running; events wait until then";
    if (k->space->lapsed || omq_space_newest(k->space)->branch_count == 0) {
        cause = k->refusal.cause[0] ? k->refusal.cause : "the owner refused this gateway new keys";
        cause = k->space->lapsed ? "this gateway's grant has expired" : cause;
        hint = "ask for a new grant, and give it to: onionmq join NAME";
    } else if (k->waiting.generation) {
        cause = "the space's keys have changed, and this gateway has asked the owner for them";
    } else if (!k->keyring.confirmed && !k->sync_question) {
        cause = "the owner has not yet announced the keys that this gateway was granted";
    }
    if (cause) {
        omq_diag_cause(out, "%s", cause);
        omq_diag_hint(out, "%s", hint);
    }
    return cause != NULL;
}
