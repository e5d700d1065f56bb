/* keys.h - a node's secret packet keys: one for each epoch, each independent of the others, so
 * that erasing one makes its epoch's traffic unreadable for good. */
#ifndef OMQ_MIX_RELAY_KEYS_H
#define OMQ_MIX_RELAY_KEYS_H

#include "directory/directory.h"

#define OMQ_PACKET_KEYS_FILE "packet.keys"

/* A zeroed struct holds no key. */
struct omq_packet_keys {
    omq_time epoch_length;
    uint32_t first_epoch;
    uint8_t secrets[OMQ_NODE_MAX_KEYS][OMQ_KEM_LEN];
};

/* A missing file holds no key. */
OMQ_MUST_USE enum omq_err omq_packet_keys_load(struct omq_packet_keys *out, const char *dir,
                                               struct omq_diag *diag);
/* Replaces the file, and overwrites the old one's blocks. */
OMQ_MUST_USE enum omq_err omq_packet_keys_save(const struct omq_packet_keys *keys, const char *dir,
                                               struct omq_diag *diag);
/* Leaves the file with no key, if there is one. */
OMQ_MUST_USE enum omq_err omq_packet_keys_discard(const char *dir, struct omq_diag *diag);
/* Erases the keys before an epoch and makes those that are missing. False if nothing changed. */
bool omq_packet_keys_advance(struct omq_packet_keys *keys, omq_time epoch_length,
                             uint32_t first_epoch, struct omq_rng rng);
/* An epoch's secret, or NULL. */
const uint8_t *omq_packet_keys_at(const struct omq_packet_keys *keys, uint32_t epoch);

#endif
