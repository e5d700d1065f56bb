#include "access/rekey/schedule.h"

#include "access/roster.h"

#define EXPIRY_INTERVAL OMQ_MINUTE /* grants that expire closer together share a rotation */

static void note_expiries(struct omq_schedule *s) {
    struct omq_keyring *ring = &s->k->keyring;
    size_t kept = 0;
    s->due = omq_standing_of(s->k->space, ring->rotated_at).next_expiry;
    for (size_t i = 0; i < ring->expiry_count; i++) {
        if (ring->expiries[i] <= ring->rotated_at)
            continue;
        s->due = OMQ_MIN(s->due, ring->expiries[i]);
        ring->expiries[kept++] = ring->expiries[i];
    }
    ring->expiry_count = kept;
}

/* A command asks for new keys by adding a generation. That is noted apart from its number, which a
 * record from before a restore may turn out to have used. */
void omq_schedule_refresh(struct omq_schedule *s) {
    struct omq_key_state *k = s->k;
    struct omq_keyring *ring = &k->keyring;
    s->removals = omq_replica_sum(&s->ledger, k->space);
    note_expiries(s);
    if (ring->known == 0) {
        ring->known = ring->announced = k->space->reading;
        ring->covered = s->removals;
    }
    bool rotated = omq_space_generation(k->space) > ring->known;
    if (rotated) {
        ring->known = omq_space_generation(k->space);
        ring->covered = 0;
    }
    if (omq_roster_note_groups(k->space) || rotated)
        omq_key_state_store(k);
}

bool omq_schedule_must_rotate(const struct omq_schedule *s) {
    return s->k->space->is_owner && s->k->keyring.covered != s->removals;
}

/* A full table forgets the latest: a rotation before then finds it in the roster, or else its
 * holder asks again. */
void omq_schedule_remember_expiry(struct omq_schedule *s, uint64_t expiry) {
    struct omq_keyring *ring = &s->k->keyring;
    size_t latest = 0;
    if (expiry == OMQ_CERT_FOREVER)
        return;
    for (size_t i = 0; i < ring->expiry_count; i++) {
        if (ring->expiries[i] == expiry)
            return;
        latest = ring->expiries[i] > ring->expiries[latest] ? i : latest;
    }
    if (ring->expiry_count < OMQ_COUNT(ring->expiries))
        ring->expiries[ring->expiry_count++] = expiry;
    else
        ring->expiries[latest] = OMQ_MIN(ring->expiries[latest], expiry);
    s->due = OMQ_MIN(s->due, expiry);
    omq_key_state_store(s->k);
}

bool omq_schedule_add_generation(struct omq_schedule *s) {
    if (!s->k->host.rotate(s->k->host.ctx))
        return false;
    omq_schedule_refresh(s);
    return true;
}

/* A clock that was ahead must not hide the expiries that it passed over. */
omq_time omq_schedule_review(struct omq_schedule *s) {
    struct omq_key_state *k = s->k;
    uint64_t second = omq_key_state_second(k);
    if (k->keyring.rotated_at > second) {
        k->keyring.rotated_at = second;
        note_expiries(s);
    }
    if (second < s->due)
        return OMQ_NEVER;
    if (omq_key_state_now(k) < s->not_before)
        return s->not_before;
    if (!omq_schedule_add_generation(s))
        return s->not_before = omq_key_state_now(k) + OMQ_LOCK_RETRY;
    k->host.log(OMQ_LOG_INFO, "space %s: a grant has expired, so its keys change", k->name);
    k->keyring.rotated_at = second;
    note_expiries(s);
    omq_key_state_store(k);
    return s->not_before = omq_key_state_now(k) + EXPIRY_INTERVAL;
}
