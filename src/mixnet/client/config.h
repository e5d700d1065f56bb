/* config.h - what a space's mix client is made from. */
#pragma once

#include "event/outbox.h"
#include "mixnet/link/link.h"
#include "mixnet/pages/store.h"

/* What a space reads under steady: all its events, or those that match registered queries. */
enum omq_read_scope { OMQ_READ_WHOLE, OMQ_READ_MATCHED };

struct omq_mix_client_config {
    uint8_t space[OMQ_ID_LEN];
    struct omq_outbox *outbox;
    /* For each pace: once the link is online, the space sends nothing for a random time up to this.
     * What it sends at a start would otherwise show whose link has just come up. */
    omq_time warm_up[2];
    struct omq_mix_link *link;
    struct omq_rng rng;
    struct omq_network_listener listener;
    struct omq_cursor cursor;
    struct omq_observer observer; /* zeroed but in a traced test network */
    enum omq_read_scope scope;

    void *ctx;
    /* Makes a few hundred bytes durable before it returns: what the reader knows of the log's
     * history. It is called when a matcher has restarted, and when the client is freed. */
    void (*save)(void *ctx, struct omq_bytes lineage);
    /* What was last saved, or nothing. It is read only while the client is made. */
    struct omq_bytes saved;
    /* Gives the space's page store, which lasts until the client is freed. It is asked for only
     * under steady, and again in each round while this is false. */
    bool (*open_store)(void *ctx, struct omq_page_store *out);
    /* Optional. If so, the store is given up and asked for again. */
    bool (*store_has_failed)(void *ctx);
};
