/* keys.h - the file that holds a node's secret packet keys. */
#pragma once

#include "mixnet/mix/packet_keys.h"

#define OMQ_PACKET_KEYS_FILE "packet.keys"

/* A missing file holds no key. */
OMQ_MUST_USE enum omq_err omq_packet_keys_load(struct omq_packet_keys *out, const char *dir,
                                               struct omq_diag *diag);
/* Replaces the file, and overwrites the old one's blocks. */
OMQ_MUST_USE enum omq_err omq_packet_keys_save(const struct omq_packet_keys *keys, const char *dir,
                                               struct omq_diag *diag);
/* Leaves the file with no key, if there is one. */
OMQ_MUST_USE enum omq_err omq_packet_keys_discard(const char *dir, struct omq_diag *diag);
