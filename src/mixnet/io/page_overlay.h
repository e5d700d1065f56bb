/* page_overlay.h - the writes to a page file that have not been committed yet. */
#pragma once

#include "base/deque.h"
#include "mixnet/pages/items.h"

/* A zeroed struct is empty. */
struct omq_page_overlay {
    struct omq_page_items *spans;
    struct omq_deque writes;
};

/* A put of one key, or with an empty value an erase of the keys from `from` to just before `to`.
 * There is at least one such key. Tickets rise. */
void omq_page_overlay_write(struct omq_page_overlay *o, uint64_t ticket, uint64_t table,
                            uint64_t from, uint64_t to, struct omq_bytes value);
/* False if the key has not been written. `value` is empty if it was erased. */
bool omq_page_overlay_get(const struct omq_page_overlay *o, uint64_t table, uint64_t key,
                          struct omq_bytes *value);
/* As omq_items_next, among the values that were put. */
struct omq_bytes omq_page_overlay_next(const struct omq_page_overlay *o, uint64_t table,
                                       uint64_t *key);
/* Forgets the writes through a ticket. */
void omq_page_overlay_forget(struct omq_page_overlay *o, uint64_t ticket);
void omq_page_overlay_free(struct omq_page_overlay *o);
