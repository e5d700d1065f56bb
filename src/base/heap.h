/* heap.h - a priority queue of pointers, least (key, tie) first. A zeroed struct is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct omq_heap_item {
    uint64_t key;
    uint64_t tie;
    void *value;
};

struct omq_heap {
    struct omq_heap_item *items;
    size_t len;
    size_t cap;
    bool indexed; /* each value starts with a size_t, in which the heap keeps its index */
};

void omq_heap_push(struct omq_heap *h, uint64_t key, uint64_t tie, void *value);
/* The least key, or UINT64_MAX (OMQ_NEVER) if the heap is empty. */
uint64_t omq_heap_next(const struct omq_heap *h);
/* Removes and returns the least value if its key is at most `limit`; otherwise NULL. */
void *omq_heap_pop(struct omq_heap *h, uint64_t limit);
/* Removes the value at an index, in logarithmic time. */
void omq_heap_remove(struct omq_heap *h, size_t index);
/* Releases the heap, not the values. */
void omq_heap_free(struct omq_heap *h);
