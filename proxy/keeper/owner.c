/* The owner's side: announcing generations, answering asks, and rotating when a grant expires. */
#include "base/log.h"
#include "proxy/keeper/internal.h"

#define MAX_QUEUED_BYTES (16 * OMQ_MIB) /* past it an ask goes unanswered, and is repeated */
#define EXPIRY_INTERVAL OMQ_MINUTE      /* grants that expire closer together share a rotation */

void omq_owner_note_expiries(struct omq_keeper *k) {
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

/* A full table forgets the latest: its holder must ask again at each rotation before then. */
static void remember_expiry(struct omq_keeper *k, uint64_t expiry) {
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
    omq_keeper_store(k);
}

void omq_owner_ask(struct omq_keeper *k, const struct omq_message *ask) {
    struct omq_answer answer = {0};
    struct omq_buf topic = {0};
    if (!k->space->is_owner || k->outgoing.own_bytes > MAX_QUEUED_BYTES ||
        omq_answer_make(&answer, k->space, ask->payload, k->space->reading,
                        k->network.max_event(k->network.ctx), omq_keeper_now(k) / OMQ_SECOND,
                        k->rng) != OMQ_OK)
        return;
    if (answer.next_expiry != OMQ_CERT_FOREVER)
        remember_expiry(k, answer.next_expiry);
    omq_answer_topic(&topic, answer.nonce);
    omq_outgoing_publish(k, (struct omq_message){.topic = omq_buf_view(&topic),
                                                 .payload = omq_buf_view(&answer.payload)});
    omq_buf_free(&answer.payload);
    omq_buf_free(&topic);
}

void omq_owner_announce(struct omq_keeper *k, uint32_t generation) {
    struct omq_buf payload = {0};
    uint64_t now = omq_keeper_now(k) / OMQ_SECOND;
    omq_rotation_write(&payload, k->space, generation, k->network.max_event(k->network.ctx), now,
                       k->rng);
    struct omq_message record = {.topic = omq_bytes_of(OMQ_RECORD_TOPIC),
                                 .payload = omq_buf_view(&payload),
                                 .retain = true,
                                 .time = now};
    omq_outgoing_publish(k, record);
    /* Tree mode has no log in which the record would come back. */
    if (omq_keeper_is_tree(k))
        omq_follow_record(k, &record, k->cursor);
    omq_buf_free(&payload);
}

/* If the network has lost the record, those who were away still need it. */
void omq_owner_synced(struct omq_keeper *k) {
    uint32_t announced =
        k->owner.phase == OMQ_PHASE_ANNOUNCED ? k->owner.target : k->space->reading;
    if (announced > OMQ_MAX(k->latest, 1U))
        omq_owner_announce(k, announced);
}

static omq_time rotate_on_expiry(struct omq_keeper *k) {
    struct omq_owner *owner = &k->owner;
    omq_time now = omq_keeper_now(k);
    omq_time when = OMQ_MAX(omq_keeper_instant(owner->due), owner->not_before);
    if (now < when)
        return when;
    if (!k->host.rotate(k->host.ctx))
        return owner->not_before = now + OMQ_SECOND;
    omq_log(OMQ_LOG_INFO, "space %s: a grant has expired, so its keys change", k->name);
    owner->not_before = now + EXPIRY_INTERVAL;
    k->keyring.rotated_at = now / OMQ_SECOND;
    omq_owner_note_expiries(k);
    omq_keeper_store(k);
    return OMQ_MAX(omq_keeper_instant(owner->due), owner->not_before);
}

omq_time omq_owner_review(struct omq_keeper *k) {
    struct omq_owner *owner = &k->owner;
    omq_time deadline = rotate_on_expiry(k);
    if (k->sync_question || omq_keeper_is_behind(k))
        return deadline;
    if (owner->phase == OMQ_PHASE_CLEARING && omq_outgoing_is_drained(k)) {
        owner->phase = OMQ_PHASE_IDLE;
        k->keyring.unswept = 0;
        omq_keeper_store(k);
    }
    bool in_force = owner->target <= k->space->reading;
    if (owner->phase <= OMQ_PHASE_ANNOUNCED && in_force && k->keyring.unswept) {
        owner->target = k->space->reading;
        omq_carry_begin(k, OMQ_PHASE_SWEEPING);
    }
    if (owner->phase == OMQ_PHASE_IDLE && omq_space_generation(k->space) > k->space->reading) {
        owner->target = omq_space_generation(k->space);
        omq_carry_begin(k, OMQ_PHASE_CARRYING);
    }
    return deadline;
}
