/* store.h - where a matcher, a mix or a gateway keeps its pages, and what it knows of them:
 * numbered items in numbered tables. No call waits for a write, and a read sees every earlier one.
 * What is written in one callback of the event loop becomes durable together, and in order. */
#pragma once

#include "base/mem.h"

struct omq_page_store {
    void *ctx;
    /* Empty if there is no such item. The bytes last until the next call. */
    struct omq_bytes (*get)(void *ctx, uint64_t table, uint64_t key);
    /* Keys are below OMQ_STORE_END, and a value is not empty. */
    void (*put)(void *ctx, uint64_t table, uint64_t key, struct omq_bytes value);
    /* Erases the items from one key to just before another. */
    void (*erase)(void *ctx, uint64_t table, uint64_t from, uint64_t to);
    /* Shows a table's items in the order of their keys. `show` must not call the store. */
    void (*each)(void *ctx, uint64_t table,
                 void (*show)(void *arg, uint64_t key, struct omq_bytes value), void *arg);
    /* Bytes that are not durable yet; 0 only if all are. */
    size_t (*backlog)(void *ctx);
};

#define OMQ_STORE_END ((uint64_t)INT64_MAX) /* past every key */
