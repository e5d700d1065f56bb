#include "base/heap.h"

#include "base/mem.h"

static bool before(const struct omq_heap_item *a, const struct omq_heap_item *b) {
    return a->key != b->key ? a->key < b->key : a->tie < b->tie;
}

static void put(struct omq_heap *h, size_t at, struct omq_heap_item item) {
    h->items[at] = item;
    if (h->indexed)
        *(size_t *)item.value = at;
}

void omq_heap_push(struct omq_heap *h, uint64_t key, uint64_t tie, void *value) {
    struct omq_heap_item item = {key, tie, value};
    if (h->len == h->cap) {
        h->cap = h->cap ? 2 * h->cap : 16;
        h->items = omq_realloc(h->items, h->cap, sizeof *h->items);
    }
    size_t at = h->len++;
    for (; at > 0 && before(&item, &h->items[(at - 1) / 2]); at = (at - 1) / 2)
        put(h, at, h->items[(at - 1) / 2]);
    put(h, at, item);
}

uint64_t omq_heap_next(const struct omq_heap *h) {
    return h->len > 0 ? h->items[0].key : UINT64_MAX;
}

void *omq_heap_pop(struct omq_heap *h, uint64_t limit) {
    if (h->len == 0 || h->items[0].key > limit)
        return NULL;
    void *value = h->items[0].value;
    struct omq_heap_item last = h->items[--h->len];
    size_t at = 0;
    for (size_t child = 1; child < h->len; at = child, child = 2 * at + 1) {
        if (child + 1 < h->len && before(&h->items[child + 1], &h->items[child]))
            child++;
        if (!before(&h->items[child], &last))
            break;
        put(h, at, h->items[child]);
    }
    put(h, at, last);
    return value;
}

/* Its ancestors move down, which leaves the root spare. */
void omq_heap_remove(struct omq_heap *h, size_t index) {
    for (; index > 0; index = (index - 1) / 2)
        put(h, index, h->items[(index - 1) / 2]);
    omq_heap_pop(h, UINT64_MAX);
}

void omq_heap_free(struct omq_heap *h) {
    free(h->items);
    *h = (struct omq_heap){0};
}
