#include "broker/set.h"

#include "crypto/table.h"

struct omq_set_item {
    UT_hash_handle hh;
    uint8_t key[];
};

bool omq_set_has(const struct omq_set *set, struct omq_bytes key) {
    struct omq_set_item *item;
    HASH_FIND(hh, set->items, key.data, key.len, item);
    return item;
}

bool omq_set_add(struct omq_set *set, struct omq_bytes key) {
    struct omq_set_item *item;
    unsigned hash = omq_table_hash(key.data, key.len);
    HASH_FIND_BYHASHVALUE(hh, set->items, key.data, key.len, hash, item);
    if (item)
        return false;
    item = omq_alloc(1, sizeof *item + key.len);
    memcpy(item->key, key.data, key.len);
    HASH_ADD_KEYPTR_BYHASHVALUE(hh, set->items, item->key, key.len, hash, item);
    return true;
}

void omq_set_trim(struct omq_set *set, size_t keep) {
    while (HASH_COUNT(set->items) > keep) {
        struct omq_set_item *oldest = set->items;
        OMQ_ASSERT(!oldest->hh.prev);
        HASH_DEL(set->items, oldest);
        free(oldest);
    }
}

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
