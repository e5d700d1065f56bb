#include "mixnet/mix/rollover.h"

#include "mixnet/mix/replay.h"

/* The longest between looks at the clock, which may step, and between tries of a failing disk. */
#define LONGEST_WAIT (5 * OMQ_SECOND)

void omq_filters_add(struct omq_filters *filters, struct omq_filter filter) {
    filters->items = omq_realloc(filters->items, filters->count + 1, sizeof *filters->items);
    filters->items[filters->count++] = filter;
}

void omq_filters_keep(struct omq_filters *filters, uint32_t first, uint32_t count) {
    for (size_t i = filters->count; i-- > 0;) {
        struct omq_filter *filter = &filters->items[i];
        if (filter->epoch >= first && filter->epoch - first < count)
            continue;
        filters->destroy(filters->ctx, filter);
        *filter = filters->items[--filters->count];
    }
}

static void *find_filter(void *ctx, uint32_t epoch, size_t *size) {
    const struct omq_filters *filters = ctx;
    for (size_t i = 0; i < filters->count; i++) {
        if (filters->items[i].epoch == epoch) {
            *size = filters->items[i].size;
            return filters->items[i].memory;
        }
    }
    return NULL;
}

enum omq_err omq_filters_advance(struct omq_filters *filters, struct omq_epochs epochs,
                                 size_t capacity, struct omq_diag *diag) {
    /* Later filters stay: if the clock has stepped back, their keys may have opened packets. */
    omq_filters_keep(filters, epochs.first, OMQ_NODE_MAX_KEYS);
    for (uint32_t epoch = epochs.first; epoch <= epochs.last; epoch++) {
        struct omq_filter filter = {epoch, .size = omq_replay_size(capacity)};
        if (find_filter(filters, epoch, &filter.size))
            continue;
        enum omq_err err = filters->create(filters->ctx, &filter, diag);
        if (err != OMQ_OK)
            return err;
        omq_filters_add(filters, filter);
    }
    return OMQ_OK;
}

struct omq_tag_store omq_filters_store(struct omq_filters *filters) {
    return (struct omq_tag_store){.ctx = filters, .filter = find_filter};
}

enum omq_err omq_rollover_advance(struct omq_rollover *r, const struct omq_params *params,
                                  size_t capacity, omq_time now, struct omq_diag *diag) {
    struct omq_epochs epochs = omq_hop_epochs(params, now);
    if (omq_packet_keys_advance(&r->keys, params->epoch, epochs.first, r->rng)) {
        r->unsaved = true;
        r->listed = false;
    }
    if (epochs.first != r->epochs.first || epochs.last != r->epochs.last)
        r->use(r->ctx, &r->keys, epochs);
    r->epochs = epochs;
    if (r->unsaved) {
        enum omq_err err = r->store(r->ctx, &r->keys, diag);
        if (err != OMQ_OK)
            return err;
        r->unsaved = false;
    }
    if (!r->listed)
        r->list(r->ctx, &r->keys);
    r->listed = true;
    return omq_filters_advance(r->filters, epochs, capacity, diag);
}

/* Until an epoch or a grace next starts or ends. */
omq_time omq_rollover_wait(const struct omq_params *params, omq_time now) {
    omq_time grace = omq_params_grace(params);
    omq_time boundaries[] = {grace, params->epoch - grace, params->epoch};
    omq_time offset = now % params->epoch;
    omq_time wait = LONGEST_WAIT;
    for (size_t i = 0; i < OMQ_COUNT(boundaries); i++)
        if (boundaries[i] >= offset)
            wait = omq_time_min(wait, boundaries[i] - offset + OMQ_MS);
    return wait;
}
