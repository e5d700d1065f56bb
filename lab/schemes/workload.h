/* workload.h - the events and subscriptions that every scheme is given, in the clear. */
#pragma once

#include "base/mem.h"
#include "base/rng.h"

#define OMQ_DOMAIN_MAX 8 /* attributes */
#define OMQ_WORKLOAD_MAX_FILTERS 100000
#define OMQ_WORKLOAD_MAX_EVENTS 100000

/* Each attribute is a whole number from 0 to `last`. A category's numbers are only names, so
 * filters test it for equality alone. */
struct omq_domain {
    size_t count;
    uint64_t last[OMQ_DOMAIN_MAX];
    bool category[OMQ_DOMAIN_MAX];
};

struct omq_plain_event {
    uint64_t values[OMQ_DOMAIN_MAX];
};

/* A subscription: an AND of at least one range. Both ends are in the range, and in the domain. */
struct omq_box {
    bool tests[OMQ_DOMAIN_MAX];
    uint64_t low[OMQ_DOMAIN_MAX], high[OMQ_DOMAIN_MAX];
};

struct omq_dataset {
    struct omq_domain domain;
    struct omq_plain_event *events;
    struct omq_plain_event *sample; /* others of the same source, which an attacker may know */
    struct omq_box *filters;
    size_t event_count, sample_count, filter_count;
};

/* The bits that an attribute's values take: at least 1. */
unsigned omq_domain_bits(const struct omq_domain *domain, size_t attribute);
/* The plaintext matcher, which every scheme is checked against. */
bool omq_box_holds(const struct omq_box *box, const struct omq_plain_event *event);

/* Fills a zeroed dataset with `count` stock quotes, and a sample of as many. */
void omq_dataset_make_quotes(struct omq_dataset *data, size_t count, struct omq_rng rng);
/* Gives a dataset `count` filters, each around an event of its sample. */
void omq_dataset_make_filters(struct omq_dataset *data, size_t count, struct omq_rng rng);
void omq_dataset_free(struct omq_dataset *data);
