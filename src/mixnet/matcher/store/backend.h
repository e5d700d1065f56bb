/* backend.h - opens the store that a matcher's config names. mixnet/matcher/store.h has its rules.
 */
#pragma once

#include "base/config.h"
#include "mixnet/matcher/store.h"

struct event_base;

enum omq_store_kind { OMQ_STORE_SQLITE, OMQ_STORE_NATS };

struct omq_store_config {
    enum omq_store_kind kind;
    struct omq_config_list nats_url;
    char *nats_name;
    uint64_t nats_replicas;
    char *nats_credentials, *nats_ca, *nats_certificate, *nats_key;
};

/* The keys of [matcher] that fill a struct omq_store_config. */
extern const struct omq_config_key omq_store_keys[];

/* What a store reports, always from the event loop: never from inside its opening or another of
 * its functions. The callbacks may call the store's functions, but not close it. */
struct omq_store_listener {
    void *ctx;
    /* At start, each retained value. */
    void (*restore)(void *ctx, const struct omq_stored_record *retained);
    /* At start each stored record, and later each new one once it is durable, by position. */
    void (*follow)(void *ctx, const struct omq_stored_record *record);
    /* Once, after the replay: the log's random id, never 0, and the highest position trimmed. */
    void (*ready)(void *ctx, uint64_t log, uint64_t trimmed);
    /* After `ready`, and after each later batch of records: the time to poll the matcher. */
    void (*caught_up)(void *ctx);
    /* The stored data cannot be read, and the store will report nothing more. */
    void (*failed)(void *ctx, const struct omq_diag *diag);
    /* A `read` that gave false may succeed now. `caught_up` follows. */
    void (*readable)(void *ctx);
};

struct omq_store_options {
    const struct omq_store_config *config;
    const char *dir; /* the node's directory, which exists */
    struct event_base *base;
    struct omq_store_listener listener;
};

/* An open store. Each function takes `store.ctx`. */
struct omq_store_backend {
    struct omq_store store; /* for the matcher, which may use it from `ready` on */
    /* Why writes are waiting, for a status report; NULL while all is well. */
    const struct omq_diag *(*trouble)(void *ctx);
    /* Finishes what it can of the writes that are waiting, and reports nothing more. */
    void (*close)(void *ctx);
};

OMQ_MUST_USE enum omq_err omq_store_open(struct omq_store_backend *out,
                                         const struct omq_store_options *options,
                                         struct omq_diag *diag);
