#include "mixnet/mix/hop.h"

#include <stdlib.h>

#include "mixnet/mix/replay.h"

struct epoch_key {
    uint32_t epoch;
    struct omq_kem_key *key;
};

struct omq_hop_keys {
    const struct omq_suite *suite;
    struct epoch_key *keys;
    size_t count;
};

struct omq_hop_keys *omq_hop_keys_new(const struct omq_suite *suite) {
    struct omq_hop_keys *ring = omq_alloc(1, sizeof *ring);
    ring->suite = suite;
    return ring;
}

void omq_hop_keys_free(struct omq_hop_keys *ring) {
    if (!ring)
        return;
    for (size_t i = 0; i < ring->count; i++)
        ring->suite->kem_key_free(ring->keys[i].key);
    free(ring->keys);
    free(ring);
}

static const struct epoch_key *find(const struct omq_hop_keys *ring, uint32_t epoch) {
    for (size_t i = 0; i < ring->count; i++)
        if (ring->keys[i].epoch == epoch)
            return &ring->keys[i];
    return NULL;
}

void omq_hop_keys_add(struct omq_hop_keys *ring, uint32_t epoch,
                      const uint8_t secret[static OMQ_KEM_LEN]) {
    if (find(ring, epoch))
        return;
    ring->keys = omq_realloc(ring->keys, ring->count + 1, sizeof *ring->keys);
    ring->keys[ring->count++] = (struct epoch_key){epoch, ring->suite->kem_key_new(secret)};
}

void omq_hop_keys_erase_before(struct omq_hop_keys *ring, uint32_t epoch) {
    size_t kept = 0;
    for (size_t i = 0; i < ring->count; i++) {
        if (ring->keys[i].epoch < epoch)
            ring->suite->kem_key_free(ring->keys[i].key);
        else
            ring->keys[kept++] = ring->keys[i];
    }
    ring->count = kept;
}

enum omq_err omq_hop_keys_unwrap(struct omq_hop_keys *ring, uint8_t *packet, size_t len,
                                 struct omq_unwrapped *out) {
    uint32_t epoch;
    enum omq_err err = omq_sphinx_epoch(OMQ_BYTES(packet, len), &epoch);
    if (err)
        return err;
    const struct epoch_key *found = find(ring, epoch);
    return found ? omq_sphinx_unwrap(ring->suite, found->key, packet, len, out) : OMQ_ERR_EXPIRED;
}

struct omq_epochs omq_hop_epochs(const struct omq_params *params, omq_time now) {
    omq_time grace = omq_params_grace(params);
    return (struct omq_epochs){omq_params_epoch_at(params, omq_time_since(now, grace)),
                               omq_params_epoch_at(params, now + grace)};
}

static enum omq_err schedule(const struct omq_params *params, omq_time time, omq_time now,
                             struct omq_release *out) {
    bool eager = params->pace == OMQ_PACE_EAGER;
    omq_time wait = eager ? time : omq_time_since(time, now);
    if (wait > omq_params_max_wait(params))
        return OMQ_ERR_LIMIT;
    *out = (struct omq_release){.at = now + wait, .late = !eager && wait == 0};
    if (!out->late)
        return OMQ_OK;
    omq_time period = omq_params_period(params);
    if (now - time > OMQ_HOP_MAX_LATE + period)
        return OMQ_ERR_EXPIRED;
    out->at = time + ((now - time) / period + 1) * period;
    return OMQ_OK;
}

enum omq_err omq_hop_admit(const struct omq_hop *hop, const struct omq_unwrapped *unwrapped,
                           size_t len, omq_time now, struct omq_release *out) {
    struct omq_epochs epochs = omq_hop_epochs(&hop->params, now);
    size_t size;
    if (len != OMQ_SMALL_PACKET && len != hop->params.packet)
        return OMQ_ERR_MALFORMED;
    if (unwrapped->epoch < epochs.first || unwrapped->epoch > epochs.last)
        return OMQ_ERR_EXPIRED;
    void *filter = hop->tags.filter(hop->tags.ctx, unwrapped->epoch, &size);
    enum omq_err err =
        filter ? omq_replay_add(filter, size, unwrapped->tag, hop->rng) : OMQ_ERR_FULL;
    return err ? err : schedule(&hop->params, unwrapped->route.time, now, out);
}
