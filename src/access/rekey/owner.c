/* The owner's side: announcing generations, answering asks, and rotating when a grant expires. */
#include <stdlib.h>

#include "access/rekey/internal.h"
#include "base/log.h"

#define EXPIRY_INTERVAL OMQ_MINUTE   /* grants that expire closer together share a rotation */
#define FREEZE (OMQ_TREE_WINDOW / 2) /* outlasts a revoked member's links */
#define LOCK_RETRY OMQ_SECOND

static void note_expiries(struct omq_rekey *k) {
    struct omq_keyring *ring = &k->keyring;
    size_t kept = 0;
    k->owner.due = omq_standing_of(k->space, ring->rotated_at).next_expiry;
    for (size_t i = 0; i < ring->expiry_count; i++) {
        if (ring->expiries[i] <= ring->rotated_at)
            continue;
        k->owner.due = OMQ_MIN(k->owner.due, ring->expiries[i]);
        ring->expiries[kept++] = ring->expiries[i];
    }
    ring->expiry_count = kept;
}

/* A command asks for new keys by adding a generation. That is noted apart from its number, which a
 * record from before a restore may turn out to have used. */
void omq_owner_take_stock(struct omq_rekey *k) {
    struct omq_keyring *ring = &k->keyring;
    k->owner.removals = omq_replica_sum(&k->owner.ledger, k->space);
    note_expiries(k);
    if (ring->known == 0) {
        ring->known = ring->announced = k->space->reading;
        ring->covered = k->owner.removals;
    }
    if (omq_space_generation(k->space) > ring->known) {
        ring->known = omq_space_generation(k->space);
        ring->covered = 0;
        omq_rekey_store(k);
    }
}

bool omq_owner_must_rotate(const struct omq_rekey *k) {
    return k->space->is_owner && k->keyring.covered != k->owner.removals;
}

void omq_owner_note_record(struct omq_rekey *k, uint32_t generation) {
    k->keyring.known = OMQ_MAX(k->keyring.known, generation);
    if (generation > k->keyring.announced && k->space->guarded) {
        k->host.set_restored(k->host.ctx, true);
        omq_recovery_begin(k);
    }
}

/* A full table forgets the latest: its holder must ask again at each rotation before then. */
void omq_owner_remember_expiry(struct omq_rekey *k, uint64_t expiry) {
    struct omq_keyring *ring = &k->keyring;
    size_t latest = 0;
    for (size_t i = 0; i < ring->expiry_count; i++) {
        if (ring->expiries[i] == expiry)
            return;
        latest = ring->expiries[i] > ring->expiries[latest] ? i : latest;
    }
    if (ring->expiry_count < OMQ_COUNT(ring->expiries))
        ring->expiries[ring->expiry_count++] = expiry;
    else
        ring->expiries[latest] = OMQ_MIN(ring->expiries[latest], expiry);
    k->owner.due = OMQ_MIN(k->owner.due, expiry);
    omq_rekey_store(k);
}

void omq_owner_ask(struct omq_rekey *k, const struct omq_message *ask) {
    if (!k->space->is_owner || k->owner.ask_bytes >= OMQ_REKEY_MAX_QUEUED)
        return;
    struct omq_buf *kept = omq_alloc(1, sizeof *kept);
    omq_buf_put(kept, ask->payload.data, ask->payload.len);
    omq_deque_push(&k->owner.asks, kept);
    k->owner.ask_bytes += sizeof *kept + kept->len;
}

static void drop_ask(struct omq_owner *owner) {
    struct omq_buf *ask = omq_deque_pop(&owner->asks);
    owner->ask_bytes -= sizeof *ask + ask->len;
    omq_buf_free(ask);
    free(ask);
}

void omq_owner_free(struct omq_owner *owner) {
    while (owner->asks.len > 0)
        drop_ask(owner);
    omq_deque_free(&owner->asks);
}

static void answer_one(struct omq_rekey *k, struct omq_bytes ask) {
    struct omq_answer answer = {0};
    struct omq_buf topic = {0};
    if (omq_answer_make(&answer, k->space, ask, k->space->reading,
                        k->network.max_event(k->network.ctx), omq_rekey_second(k),
                        k->rng) != OMQ_OK)
        return;
    if (answer.next_expiry != OMQ_CERT_FOREVER)
        omq_owner_remember_expiry(k, answer.next_expiry);
    omq_answer_topic(&topic, answer.nonce);
    omq_outgoing_publish(k, (struct omq_message){.topic = omq_buf_view(&topic),
                                                 .payload = omq_buf_view(&answer.payload)});
    omq_buf_free(&answer.payload);
    omq_buf_free(&topic);
}

static void answer_asks(struct omq_rekey *k) {
    const struct omq_outbox_backlog *queues = k->outbox->queues;
    while (k->owner.asks.len > 0 &&
           queues[OMQ_OUTBOX_URGENT].bytes + queues[OMQ_OUTBOX_CONTROL].bytes <
               OMQ_REKEY_MAX_QUEUED) {
        answer_one(k, omq_buf_view(omq_deque_at(&k->owner.asks, 0)));
        drop_ask(&k->owner);
    }
}

/* The replica goes first, so that whoever finds the record can find the ledger behind it. */
static void announce(struct omq_rekey *k, uint32_t generation) {
    struct omq_buf payload = {0};
    k->owner.told = k->keyring.announced = generation;
    omq_rekey_store(k);
    omq_recovery_publish(k, generation);
    size_t room = generation > 1 ? k->network.max_event(k->network.ctx) : 0;
    omq_rotation_write(&payload, k->space, generation, room, omq_rekey_second(k), k->rng);
    struct omq_message record = {.topic = omq_bytes_of(OMQ_RECORD_TOPIC),
                                 .payload = omq_buf_view(&payload),
                                 .retain = true,
                                 .time = omq_rekey_second(k)};
    omq_outgoing_publish(k, record);
    omq_outbox_expedite(k->outbox);
    /* Tree mode has no log in which the record would come back, or that shows a write to be late.
     * There the owner takes none while the record spreads, unless it has only just started and may
     * still lack older values. */
    if (omq_rekey_is_tree(k) && generation > k->space->reading) {
        bool has_all = omq_rekey_now(k) > k->owner.synced_at + OMQ_TREE_WINDOW;
        k->owner.frozen_until = k->space->guarded && has_all ? omq_rekey_now(k) + FREEZE : 0;
        omq_follow_record(k, &record, k->cursor);
    }
    omq_buf_free(&payload);
}

static bool add_generation(struct omq_rekey *k) {
    if (!k->host.rotate(k->host.ctx))
        return false;
    omq_owner_take_stock(k);
    return true;
}

/* A clock that was ahead must not hide the expiries that it passed over. */
static omq_time rotate_on_expiry(struct omq_rekey *k) {
    struct omq_owner *owner = &k->owner;
    uint64_t second = omq_rekey_second(k);
    if (k->keyring.rotated_at > second) {
        k->keyring.rotated_at = second;
        note_expiries(k);
    }
    if (second < owner->due)
        return OMQ_NEVER;
    if (omq_rekey_now(k) < owner->not_before)
        return owner->not_before;
    if (!add_generation(k))
        return owner->not_before = omq_rekey_now(k) + LOCK_RETRY;
    omq_log(OMQ_LOG_INFO, "space %s: a grant has expired, so its keys change", k->name);
    k->keyring.rotated_at = second;
    note_expiries(k);
    omq_rekey_store(k);
    return owner->not_before = omq_rekey_now(k) + EXPIRY_INTERVAL;
}

/* Writers need the record's slot before the first rotation, so generation 1 has a record too. */
static bool has_fences(const struct omq_rekey *k) {
    return k->space->guarded && !omq_rekey_is_tree(k);
}

/* Makes the record that is due: for new keys, or again for those whose record the network lacks. */
static omq_time announce_if_due(struct omq_rekey *k) {
    uint32_t used = OMQ_MAX(k->keyring.announced, k->space->reading);
    if (k->owner.told > k->space->reading)
        return OMQ_NEVER;
    if (omq_owner_must_rotate(k)) {
        if (omq_space_generation(k->space) <= used && !add_generation(k))
            return omq_rekey_now(k) + LOCK_RETRY;
        k->keyring.covered = k->owner.removals;
        announce(k, omq_space_generation(k->space));
    } else if (used > OMQ_MAX(k->latest, k->owner.told) && (used > 1 || has_fences(k))) {
        announce(k, used);
    } else {
        omq_recovery_publish(k, used);
    }
    return OMQ_NEVER;
}

omq_time omq_owner_review(struct omq_rekey *k) {
    omq_time deadline = rotate_on_expiry(k);
    bool synced = !k->sync_lookup && !omq_rekey_is_behind(k);
    if (k->sync_lookup || k->owner.synced_at == 0)
        k->owner.synced_at = k->sync_lookup ? 0 : omq_rekey_now(k);
    if (synced)
        deadline = omq_time_min(deadline, omq_recovery_review(k));
    if (synced && k->recovery.state == OMQ_RECOVERY_DONE) {
        answer_asks(k);
        deadline = omq_time_min(deadline, announce_if_due(k));
        deadline = omq_time_min(deadline, omq_mover_review(k));
    } else if (omq_rekey_is_tree(k) && k->recovery.state == OMQ_RECOVERY_CHECKING) {
        /* The only members that are running may be those who cannot link without an answer. */
        answer_asks(k);
    }
    k->space->frozen = omq_rekey_now(k) < k->owner.frozen_until;
    return deadline;
}
