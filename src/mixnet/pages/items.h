/* items.h - numbered items in numbered tables, in memory and in order. A NULL set is empty.
 * Each call takes time in the logarithm of the set's size, plus what it erases or shows. */
#pragma once

#include "base/mem.h"

struct omq_page_items;

/* Empty if there is no such item. The bytes last until it is replaced or erased. */
struct omq_bytes omq_items_get(const struct omq_page_items *set, uint64_t table, uint64_t key);
/* The table's first item from `*key` on, whose key it writes there. Empty if there is none. */
struct omq_bytes omq_items_next(const struct omq_page_items *set, uint64_t table, uint64_t *key);
/* Copies the value, which is not empty. Keys are below 2^63. */
void omq_items_put(struct omq_page_items **set, uint64_t table, uint64_t key,
                   struct omq_bytes value);
/* Erases the items from one key to just before another. */
void omq_items_erase(struct omq_page_items **set, uint64_t table, uint64_t from, uint64_t to);
void omq_items_free(struct omq_page_items *set);
