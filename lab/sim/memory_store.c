#include "lab/sim/memory_store.h"

#include "mixnet/pages/items.h"

struct memory_store {
    struct omq_page_items *items;
};

static struct omq_bytes get(void *ctx, uint64_t table, uint64_t key) {
    const struct memory_store *s = ctx;
    return omq_items_get(s->items, table, key);
}

static void put(void *ctx, uint64_t table, uint64_t key, struct omq_bytes value) {
    struct memory_store *s = ctx;
    omq_items_put(&s->items, table, key, value);
}

static void erase(void *ctx, uint64_t table, uint64_t from, uint64_t to) {
    struct memory_store *s = ctx;
    omq_items_erase(&s->items, table, from, to);
}

static void each(void *ctx, uint64_t table,
                 void (*show)(void *arg, uint64_t key, struct omq_bytes value), void *arg) {
    const struct memory_store *s = ctx;
    struct omq_bytes value;
    for (uint64_t key = 0; (value = omq_items_next(s->items, table, &key)).len; key++)
        show(arg, key, value);
}

static size_t backlog(void *ctx) {
    (void)ctx;
    return 0;
}

struct omq_page_store omq_memory_store_new(void) {
    struct memory_store *s = omq_alloc(1, sizeof *s);
    return (struct omq_page_store){s, get, put, erase, each, backlog};
}

void omq_memory_store_free(struct omq_page_store store) {
    struct memory_store *s = store.ctx;
    if (s)
        omq_items_free(s->items);
    free(s);
}
