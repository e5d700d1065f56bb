/* set.h - sets of byte strings, in the order of adding, and of packet ids. Zeroed is empty. */
#pragma once

#include "base/mem.h"

struct omq_set {
    struct omq_set_item *items;
};

bool omq_set_has(const struct omq_set *set, struct omq_bytes key);
/* Copies the key. False if it was there already. */
bool omq_set_add(struct omq_set *set, struct omq_bytes key);
/* Removes all but the newest `keep`. */
void omq_set_trim(struct omq_set *set, size_t keep);

struct omq_packet_ids {
    uint64_t *bits;
    size_t count;
};

bool omq_packet_ids_has(const struct omq_packet_ids *ids, uint16_t id);
/* False if nothing changed. */
bool omq_packet_ids_set(struct omq_packet_ids *ids, uint16_t id, bool member);
