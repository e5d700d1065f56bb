/* items.c - a treap, whose priorities are a hash of the keys. */
#include "mixnet/pages/items.h"

struct omq_page_items {
    struct omq_page_items *left, *right;
    uint64_t table, key, priority;
    size_t len;
    uint8_t value[];
};

static bool is_before(const struct omq_page_items *item, uint64_t table, uint64_t key) {
    return item->table != table ? item->table < table : item->key < key;
}

/* The finalizer of SplitMix64. */
static uint64_t hash(uint64_t x) {
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
    x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
    return x ^ (x >> 31);
}

/* Leaves what is before the key in `*set`, and returns the rest. */
static struct omq_page_items *split(struct omq_page_items **set, uint64_t table, uint64_t key) {
    struct omq_page_items *rest, **high = &rest, **low = set;
    for (struct omq_page_items *item = *set; item;) {
        if (is_before(item, table, key)) {
            *low = item;
            low = &item->right;
            item = *low;
        } else {
            *high = item;
            high = &item->left;
            item = *high;
        }
    }
    *low = *high = NULL;
    return rest;
}

static struct omq_page_items *join(struct omq_page_items *low, struct omq_page_items *high) {
    if (!low || !high)
        return low ? low : high;
    if (low->priority > high->priority) {
        low->right = join(low->right, high);
        return low;
    }
    high->left = join(low, high->left);
    return high;
}

static void replace(struct omq_page_items **set, uint64_t table, uint64_t from, uint64_t to,
                    struct omq_page_items *with) {
    struct omq_page_items *old = split(set, table, from);
    struct omq_page_items *after = split(&old, table, to);
    omq_items_free(old);
    *set = join(join(*set, with), after);
}

struct omq_bytes omq_items_next(const struct omq_page_items *set, uint64_t table, uint64_t *key) {
    const struct omq_page_items *found = NULL;
    while (set) {
        if (is_before(set, table, *key)) {
            set = set->right;
        } else {
            found = set;
            set = set->left;
        }
    }
    if (!found || found->table != table)
        return OMQ_BYTES(NULL, 0);
    *key = found->key;
    return OMQ_BYTES(found->value, found->len);
}

struct omq_bytes omq_items_get(const struct omq_page_items *set, uint64_t table, uint64_t key) {
    uint64_t found = key;
    struct omq_bytes value = omq_items_next(set, table, &found);
    return found == key ? value : OMQ_BYTES(NULL, 0);
}

void omq_items_put(struct omq_page_items **set, uint64_t table, uint64_t key,
                   struct omq_bytes value) {
    OMQ_ASSERT(value.len && key <= INT64_MAX);
    struct omq_page_items *item = omq_realloc(NULL, 1, sizeof *item + value.len);
    *item = (struct omq_page_items){
        .table = table, .key = key, .priority = hash(hash(table) + key), .len = value.len};
    memcpy(item->value, value.data, value.len);
    replace(set, table, key, key + 1, item);
}

void omq_items_erase(struct omq_page_items **set, uint64_t table, uint64_t from, uint64_t to) {
    if (from < to)
        replace(set, table, from, to, NULL);
}

void omq_items_free(struct omq_page_items *set) {
    if (!set)
        return;
    omq_items_free(set->left);
    omq_items_free(set->right);
    free(set);
}
