/* rollover.h - moves a node's packet keys and replay filters on from epoch to epoch.
 *
 * The order of the steps is what makes it safe. Old keys leave memory even if storage fails. New
 * keys are listed only once they are stored, so that a crash cannot lose a key that gateways use.
 * Old tags are deleted only once their key has left storage, or a restart would let replays in. */
#pragma once

#include "mixnet/mix/packet_keys.h"

/* One epoch's replay filter: see replay.h. */
struct omq_filter {
    uint32_t epoch;
    void *memory;
    size_t size;
};

/* A node's filters, in memory that its host supplies. */
struct omq_filters {
    void *ctx;
    /* Sets `memory` to `size` zeroed bytes. */
    enum omq_err (*create)(void *ctx, struct omq_filter *filter, struct omq_diag *diag);
    void (*destroy)(void *ctx, const struct omq_filter *filter);
    struct omq_filter *items; /* the host frees the array */
    size_t count;
};

void omq_filters_add(struct omq_filters *filters, struct omq_filter filter);
/* Destroys all but those of `count` epochs from `first`. */
void omq_filters_keep(struct omq_filters *filters, uint32_t first, uint32_t count);
/* Makes the filters of these epochs ready, and destroys those outside the OMQ_NODE_MAX_KEYS epochs
 * from the first: erase their keys beforehand. A new filter holds `capacity` tags. */
OMQ_MUST_USE enum omq_err omq_filters_advance(struct omq_filters *filters, struct omq_epochs epochs,
                                              size_t capacity, struct omq_diag *diag);
struct omq_tag_store omq_filters_store(struct omq_filters *filters);

/* The host fills the first group of fields, with the keys that it has stored, and zeros the rest.
 */
struct omq_rollover {
    void *ctx;
    /* From now on, packets are to be opened with the keys of these epochs and no others. */
    void (*use)(void *ctx, const struct omq_packet_keys *keys, struct omq_epochs epochs);
    enum omq_err (*store)(void *ctx, const struct omq_packet_keys *keys, struct omq_diag *diag);
    /* Offers the public halves to the directory. */
    void (*list)(void *ctx, const struct omq_packet_keys *keys);
    struct omq_rng rng;
    struct omq_packet_keys keys;
    struct omq_filters *filters;

    struct omq_epochs epochs; /* in use */
    bool unsaved, listed;
};

/* Does whatever is due. A step that fails is tried again by the next call. */
OMQ_MUST_USE enum omq_err omq_rollover_advance(struct omq_rollover *r,
                                               const struct omq_params *params, size_t capacity,
                                               omq_time now, struct omq_diag *diag);
/* How long to wait before the next call. */
omq_time omq_rollover_wait(const struct omq_params *params, omq_time now);
