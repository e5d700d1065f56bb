#include "mixnet/mix/packet_keys.h"

#include "crypto/table.h"

struct omq_ring_session {
    struct session_name {
        uint32_t epoch;
        uint8_t ciphertext[OMQ_KEM_CIPHERTEXT_LEN];
    } name;
    struct omq_read_key key;
    UT_hash_handle hh;
};

const uint8_t *omq_packet_keys_at(const struct omq_packet_keys *keys, uint32_t epoch) {
    if (keys->epoch_length == 0 || epoch < keys->first_epoch ||
        epoch - keys->first_epoch >= OMQ_NODE_MAX_KEYS)
        return NULL;
    return keys->secrets[epoch - keys->first_epoch];
}

bool omq_packet_keys_advance(struct omq_packet_keys *keys, omq_time epoch_length,
                             uint32_t first_epoch, struct omq_rng rng) {
    if (keys->epoch_length == epoch_length && keys->first_epoch == first_epoch)
        return false;
    struct omq_packet_keys next = {epoch_length, first_epoch};
    for (uint32_t i = 0; i < OMQ_NODE_MAX_KEYS; i++) {
        const uint8_t *kept = omq_packet_keys_at(keys, first_epoch + i);
        if (kept && keys->epoch_length == epoch_length)
            memcpy(next.secrets[i], kept, OMQ_KEM_LEN);
        else
            omq_rng_fill(rng, next.secrets[i], OMQ_KEM_LEN);
    }
    *keys = next;
    omq_wipe(&next, sizeof next);
    return true;
}

void omq_packet_keys_list(const struct omq_packet_keys *keys, const struct omq_suite *suite,
                          struct omq_node *node) {
    node->first_epoch = keys->first_epoch;
    node->key_count = OMQ_NODE_MAX_KEYS;
    for (size_t i = 0; i < node->key_count; i++)
        suite->kem_public(node->keys[i], keys->secrets[i]);
}

static void forget_oldest_session(struct omq_key_ring *ring) {
    struct omq_ring_session *session = ring->sessions;
    HASH_DEL(ring->sessions, session);
    omq_wipe_free(session, sizeof *session);
}

void omq_key_ring_clear(struct omq_key_ring *ring) {
    while (ring->sessions)
        forget_oldest_session(ring);
    for (size_t i = 0; i < OMQ_NODE_MAX_KEYS; i++) {
        if (ring->keys[i])
            ring->suite->kem_key_free(ring->keys[i]);
        ring->keys[i] = NULL;
    }
}

void omq_key_ring_set(struct omq_key_ring *ring, const struct omq_packet_keys *keys,
                      struct omq_epochs epochs) {
    OMQ_ASSERT(epochs.last - epochs.first < OMQ_NODE_MAX_KEYS);
    omq_key_ring_clear(ring);
    ring->first_epoch = epochs.first;
    for (uint32_t epoch = epochs.first; epoch <= epochs.last; epoch++) {
        const uint8_t *secret = omq_packet_keys_at(keys, epoch);
        if (secret)
            ring->keys[epoch - epochs.first] = ring->suite->kem_key_new(secret);
    }
}

static struct omq_kem_key *key_of(const struct omq_key_ring *ring, uint32_t epoch) {
    uint32_t index = epoch - ring->first_epoch; /* an earlier epoch wraps round */
    return index < OMQ_NODE_MAX_KEYS ? ring->keys[index] : NULL;
}

void omq_key_ring_unwrap(struct omq_key_ring *ring, struct omq_opened *opened, uint8_t *packet) {
    struct omq_kem_key *key = key_of(ring, opened->epoch);
    opened->err = !key ? OMQ_ERR_EXPIRED
                       : omq_layers_unwrap(&opened->unwrapped, ring->suite, key, &opened->layer,
                                           opened->frame.round, packet, opened->frame.packet.len);
}

const struct omq_read_key *
omq_key_ring_session(struct omq_key_ring *ring, uint32_t epoch,
                     const uint8_t ciphertext[static OMQ_KEM_CIPHERTEXT_LEN]) {
    struct session_name name = {epoch};
    struct omq_ring_session *session;
    memcpy(name.ciphertext, ciphertext, sizeof name.ciphertext);
    HASH_FIND(hh, ring->sessions, &name, sizeof name, session);
    if (session)
        return &session->key;
    struct omq_kem_key *key = key_of(ring, epoch);
    session = omq_alloc(1, sizeof *session);
    session->name = name;
    if (!key || ring->suite->kem_decaps(session->key.shared, key, ciphertext) != OMQ_OK) {
        omq_wipe_free(session, sizeof *session);
        return NULL;
    }
    if (HASH_COUNT(ring->sessions) == OMQ_CACHED_SESSIONS)
        forget_oldest_session(ring);
    HASH_ADD(hh, ring->sessions, name, sizeof name, session);
    return &session->key;
}
