/* packet_keys.h - a node's secret packet keys, one for each epoch. They are independent of each
 * other, so erasing one makes its epoch's traffic unreadable for good. */
#pragma once

#include "directory/directory.h"
#include "mixnet/mix/hop.h"
#include "mixnet/pages/read.h"

#define OMQ_CACHED_SESSIONS ((size_t)1 << 17)

/* A zeroed struct holds no key. */
struct omq_packet_keys {
    omq_time epoch_length;
    uint32_t first_epoch;
    uint8_t secrets[OMQ_NODE_MAX_KEYS][OMQ_KEM_LEN];
};

/* Erases the keys before an epoch and makes those that are missing. False if nothing changed. */
bool omq_packet_keys_advance(struct omq_packet_keys *keys, omq_time epoch_length,
                             uint32_t first_epoch, struct omq_rng rng);
/* An epoch's secret, or NULL. */
const uint8_t *omq_packet_keys_at(const struct omq_packet_keys *keys, uint32_t epoch);
/* Puts the public halves in a node's directory entry. */
void omq_packet_keys_list(const struct omq_packet_keys *keys, const struct omq_suite *suite,
                          struct omq_node *node);

/* The keys that are in use, in the form that the suite needs. Each thread has a ring of its own. */
struct omq_key_ring {
    const struct omq_suite *suite;
    uint32_t first_epoch;
    struct omq_kem_key *keys[OMQ_NODE_MAX_KEYS]; /* from `first_epoch` on */
    struct omq_ring_session *sessions;           /* oldest first */
};

/* Loads the keys of these epochs, and wipes all others. */
void omq_key_ring_set(struct omq_key_ring *ring, const struct omq_packet_keys *keys,
                      struct omq_epochs epochs);
void omq_key_ring_clear(struct omq_key_ring *ring);
/* Removes this hop's layer, and sets `err`: OMQ_ERR_EXPIRED if the ring lacks the epoch. `packet`
 * is the frame's own. */
void omq_key_ring_unwrap(struct omq_key_ring *ring, struct omq_opened *opened, uint8_t *packet);
/* The key of a gateway's session for reads, which is cached until the ring's keys change. It lasts
 * until the next call. NULL if the ring lacks the epoch, or the ciphertext is unusable. */
const struct omq_read_key *
omq_key_ring_session(struct omq_key_ring *ring, uint32_t epoch,
                     const uint8_t ciphertext[static OMQ_KEM_CIPHERTEXT_LEN]);
