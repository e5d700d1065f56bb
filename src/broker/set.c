#include "broker/set.h"

#include <string.h>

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
