/* table.h - uthash with keyed SipHash, so that a peer cannot choose keys that collide.
 * Include this, never <uthash.h>. Tables iterate in insertion order, so runs stay repeatable. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

unsigned omq_table_hash(const void *key, size_t len);

#define HASH_FUNCTION(key, len, hash) ((hash) = omq_table_hash(key, len))
#include <uthash.h>

/* Empties a table whose handle is `hh`, and frees each item. */
#define OMQ_TABLE_FREE_ALL(head)                                                                   \
    do {                                                                                           \
        __typeof__(head) item_ = (head);                                                           \
        HASH_CLEAR(hh, head);                                                                      \
        for (void *next_; item_; item_ = next_) {                                                  \
            next_ = item_->hh.next;                                                                \
            free(item_);                                                                           \
        }                                                                                          \
    } while (0)

/* The static analyser cannot see that only a table's head has no predecessor, and would report a
 * use after free in every loop that empties one. */
#ifdef __clang_analyzer__
void *omq_table_without(void *head, void *item);
#undef HASH_DELETE
#define HASH_DELETE(hh, head, item) ((head) = omq_table_without(head, item))
#endif
