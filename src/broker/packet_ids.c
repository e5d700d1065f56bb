#include "broker/internal.h"

bool omq_packet_ids_has(const struct omq_packet_ids *ids, uint16_t id) {
    return ids->bits && (ids->bits[id / 64] >> id % 64 & 1);
}

bool omq_packet_ids_set(struct omq_packet_ids *ids, uint16_t id, bool member) {
    if (omq_packet_ids_has(ids, id) == member)
        return false;
    if (!ids->bits)
        ids->bits = omq_alloc((UINT16_MAX + 1) / 64, sizeof *ids->bits);
    ids->bits[id / 64] ^= UINT64_C(1) << id % 64;
    ids->count = member ? ids->count + 1 : ids->count - 1;
    if (ids->count == 0) { /* the bits outweigh the rest of an idle session */
        free(ids->bits);
        ids->bits = NULL;
    }
    return true;
}
