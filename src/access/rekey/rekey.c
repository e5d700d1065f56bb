/* The rekeyer's life, and what its parts share. */
#include <stdlib.h>
#include <string.h>

#include "access/rekey/internal.h"
#include "space/keys.h"
#include "space/selector.h"

#define CLOCK_CHECK OMQ_SECOND
#define TREE_MARGIN (5 * OMQ_SECOND)

omq_time omq_rekey_now(const struct omq_rekey *k) {
    return k->host.elapsed(k->host.ctx);
}

uint64_t omq_rekey_second(const struct omq_rekey *k) {
    return k->host.utc(k->host.ctx) / OMQ_SECOND;
}

void omq_rekey_apply_periods(struct omq_rekey *k) {
    const struct omq_keyring *ring = &k->keyring;
    struct omq_space *space = k->space;
    space->reading = ring->periods[ring->period_count - 1].generation;
    space->past_count = OMQ_MIN(ring->period_count - 1, OMQ_COUNT(space->past));
    for (size_t i = 0; i < space->past_count; i++) {
        const struct omq_key_period *period =
            &ring->periods[ring->period_count - 1 - space->past_count + i];
        space->past[i].generation = period[0].generation;
        space->past[i].ended = period[1].time;
    }
}

bool omq_rekey_is_tree(const struct omq_rekey *k) {
    return k->space->mode == OMQ_MODE_TREE;
}

bool omq_rekey_is_behind(const struct omq_rekey *k) {
    return k->latest > k->space->reading;
}

void omq_rekey_store(struct omq_rekey *k) {
    k->host.store(k->host.ctx, &k->keyring);
}

uint64_t omq_rekey_token(const struct omq_rekey *k, struct omq_bytes topic) {
    struct omq_buf bytes = {0};
    struct omq_query query;
    bool made = omq_filter_query(&bytes, k->space->control, topic) == OMQ_OK &&
                omq_query_parse(&query, omq_buf_view(&bytes)) == OMQ_OK;
    omq_buf_free(&bytes);
    return made ? query.prefix : 0;
}

uint64_t omq_rekey_subscribe(struct omq_rekey *k, struct omq_bytes topic, omq_time since) {
    struct omq_buf query = {0};
    uint64_t id = ++k->last_id;
    if (omq_filter_query(&query, k->space->control, topic) == OMQ_OK)
        k->network.subscribe(k->network.ctx, id, omq_buf_view(&query), since,
                             k->host.utc(k->host.ctx));
    omq_buf_free(&query);
    return id;
}

uint64_t omq_rekey_ask_retained(struct omq_rekey *k, uint32_t generation, const char *filter) {
    const struct omq_generation *keys = omq_space_find(k->space, generation);
    struct omq_buf query = {0};
    uint64_t id = ++k->last_id;
    bool asked = keys && omq_filter_query(&query, keys, omq_bytes_of(filter)) == OMQ_OK &&
                 k->network.ask(k->network.ctx, id,
                                &(struct omq_lookup_request){OMQ_ASK_RETAINED,
                                                             omq_buf_view(&query)}) == OMQ_OK;
    omq_buf_free(&query);
    return asked ? id : 0;
}

void omq_rekey_forget(struct omq_rekey *k, uint64_t *lookup) {
    if (*lookup)
        k->network.forget(k->network.ctx, *lookup);
    *lookup = 0;
}

bool omq_rekey_is_held(const struct omq_rekey *k) {
    return k->waiting.generation || k->space->lapsed;
}

void omq_rekey_reread(struct omq_rekey *k, struct omq_cursor from, omq_time stopped_at) {
    omq_time now = k->host.utc(k->host.ctx);
    k->host.requery(k->host.ctx, now);
    k->network.rewind(k->network.ctx, from, now, now);
    if (omq_rekey_is_tree(k)) {
        if (omq_rekey_now(k) - stopped_at > OMQ_TREE_WINDOW - TREE_MARGIN)
            k->broker.gap(k->broker.ctx);
    } else {
        k->cursor.position = from.log == k->cursor.log ? from.position : 0;
    }
    k->broker_cursor = k->cursor;
    k->broker.advanced(k->broker.ctx, k->cursor);
}

/* Expiry goes by UTC, which can step either way at any time. */
static bool watches_clock(const struct omq_rekey *k) {
    return k->space->lapsed || k->standing.next_expiry != OMQ_CERT_FOREVER ||
           k->keyring.expiry_count > 0 || k->keyring.rotated_at > 0;
}

void omq_rekey_review(struct omq_rekey *k) {
    omq_time deadline = omq_follow_review(k);
    if (k->space->is_owner)
        deadline = omq_time_min(deadline, omq_owner_review(k));
    deadline = omq_time_min(deadline, omq_outgoing_review(k));
    if (watches_clock(k))
        deadline = omq_time_min(deadline, omq_rekey_now(k) + CLOCK_CHECK);
    k->host.wake_at(k->host.ctx, deadline);
    omq_wake(k->outbox->network);
}

/* The broker stores its cursor later than we store a key period. If it resumes from before a
 * record, it must still read the older generation up to there. */
static void resume_period(struct omq_rekey *k, bool from_the_start) {
    struct omq_keyring *ring = &k->keyring;
    while (ring->period_count > 1 && !omq_rekey_is_tree(k)) {
        const struct omq_key_period *period = &ring->periods[ring->period_count - 1];
        if (!from_the_start &&
            (period->start.log != k->cursor.log || period->start.position <= k->cursor.position))
            break;
        ring->period_count--;
    }
    if (ring->period_count == 0 ||
        !omq_space_find(k->space, ring->periods[ring->period_count - 1].generation)) {
        ring->periods[0] = (struct omq_key_period){k->space->generations[0]->number};
        ring->period_count = 1;
    }
    omq_rekey_apply_periods(k);
    if (ring->unmoved >= k->space->reading)
        ring->unmoved = 0;
}

static void take_stock(struct omq_rekey *k) {
    k->standing_second = omq_rekey_second(k);
    k->standing = omq_standing_of(k->space, k->standing_second);
    if (!k->space->lapsed)
        k->lapsed_at = omq_rekey_now(k);
    k->space->lapsed = !k->standing.has_rights && !k->space->is_public;
    if (k->space->is_owner)
        omq_owner_take_stock(k);
}

static void on_committed(void *ctx) {
    struct omq_rekey *k = ctx;
    if (k->mover.target || k->owner.asks.len > 0)
        omq_rekey_review(k);
    else
        omq_outgoing_confirm(k);
}

/* What we had queued was worked out from the log as it was. The gap that follows has it done again.
 */
static void on_restarted(void *ctx) {
    struct omq_rekey *k = ctx;
    k->next_ask = 0;
    k->ahead.generation = 0;
}

struct omq_rekey *omq_rekey_new(const struct omq_rekey_config *config) {
    struct omq_rekey *k = omq_alloc(1, sizeof *k);
    k->space = config->space;
    k->name = omq_strdup(config->name);
    k->keyring = config->keyring;
    k->host = config->host;
    k->broker = config->broker;
    k->outbox = config->outbox;
    k->outbox->rekeyer = (struct omq_outbox_rekeyer){.ctx = k,
                                                     .may_send = omq_outgoing_may_send,
                                                     .reseal = omq_outgoing_reseal,
                                                     .committed = on_committed,
                                                     .restarted = on_restarted};
    k->cursor = k->first_cursor = k->broker_cursor = config->cursor;
    k->rng = config->rng;
    k->last_id = OMQ_REKEY_FIRST_ID;
    if (k->keyring.period_count == 0)
        resume_period(k, false);
    omq_rekey_apply_periods(k);
    take_stock(k);
    resume_period(k, config->resumes && config->cursor.log == 0);
    return k;
}

void omq_rekey_start(struct omq_rekey *k, struct omq_network network) {
    k->network = network;
    struct omq_keyring *ring = &k->keyring;
    omq_time since = ring->first_start;
    if (ring->first_start == 0) {
        ring->first_start = k->host.utc(k->host.ctx);
        ring->confirmed = k->space->reading == 1 || !k->space->guarded || k->space->is_owner;
        /* A delegate shows its chain at once, so that the owner learns when it expires. */
        if (!k->standing.delegated && k->space->generation_count == 1)
            memcpy(ring->presented, k->standing.hash, sizeof ring->presented);
        omq_rekey_store(k);
    }
    if (!omq_rekey_is_tree(k))
        omq_rekey_subscribe(k, omq_bytes_of(OMQ_ROTATION_FILTER), since);
    if (k->space->is_owner && k->space->guarded)
        omq_rekey_subscribe(k, omq_bytes_of(OMQ_ASK_TOPIC), since);
    omq_follow_sync(k);
    omq_rekey_review(k);
}

void omq_rekey_refresh(struct omq_rekey *k) {
    bool was_lapsed = k->space->lapsed;
    uint8_t hash[OMQ_HASH_LEN];
    memcpy(hash, k->standing.hash, sizeof hash);
    take_stock(k);
    if (was_lapsed && !omq_rekey_is_held(k))
        omq_rekey_reread(k, k->broker_cursor, k->lapsed_at);
    else if (was_lapsed != k->space->lapsed || memcmp(hash, k->standing.hash, sizeof hash) != 0)
        k->host.requery(k->host.ctx, 0);
    omq_rekey_review(k);
}

void omq_rekey_work(struct omq_rekey *k) {
    uint64_t second = omq_rekey_second(k);
    if (second >= k->standing.next_expiry || second < k->standing_second)
        omq_rekey_refresh(k);
    else
        omq_rekey_review(k);
}

void omq_rekey_free(struct omq_rekey *k) {
    if (!k)
        return;
    omq_deque_free_all(&k->receipts);
    omq_mover_free(&k->mover);
    omq_owner_free(&k->owner);
    omq_buf_free(&k->recovery.parts);
    omq_buf_free(&k->ahead_record);
    free(k->name);
    free(k);
}

const struct omq_keyring *omq_rekey_keyring(const struct omq_rekey *k) {
    return &k->keyring;
}

bool omq_rekey_problem(const struct omq_rekey *k, struct omq_diag *out) {
    const char *cause = NULL;
    const char *hint = "the owner's gateway must be running; events wait until then";
    if (k->recovery.failures > 0) {
        *out = k->recovery.why;
        return true;
    }
    if (k->space->lapsed || omq_space_newest(k->space)->branch_count == 0) {
        cause = k->refusal.cause[0] ? k->refusal.cause : "the owner refused this gateway new keys";
        cause = k->space->lapsed ? "this gateway's grant has expired" : cause;
        hint = "ask for a new grant, and give it to: onionmq join NAME";
    } else if (k->waiting.generation && k->refusal.cause[0]) {
        cause = k->refusal.cause;
        hint = "by this machine's clock the grant still holds: check both clocks; events wait";
    } else if (k->waiting.generation) {
        cause = "the space's keys have changed, and this gateway has asked the owner for them";
    } else if (!k->keyring.confirmed && !k->sync_lookup) {
        cause = "the owner has not yet announced the keys that this gateway was granted";
    }
    if (cause) {
        omq_diag_cause(out, "%s", cause);
        omq_diag_hint(out, "%s", hint);
    }
    return cause != NULL;
}
