/* measure.h - runs one scheme on a dataset: its errors, its costs, and what its attack recovers.
 * Times are CPU-seconds, so other load on the machine changes them little. */
#pragma once

#include "lab/schemes/scheme.h"

#define OMQ_MEASURE_SIZES 4

/* Shares of the events' values, leaving out the event that the attacker was given. */
struct omq_attack_yield {
    double exact;
    double near; /* a number within 1% of its domain, or a category exactly */
    double by_attribute[OMQ_DOMAIN_MAX]; /* exactly */
};

struct omq_measures {
    /* Against the plaintext matcher, with every subscription in place. */
    uint64_t matches, false_positives, false_negatives;
    uint64_t missed_after_key_change;

    double event_bytes, filter_bytes;    /* means */
    double seal_event, seal_filter, add; /* each */
    size_t sizes[OMQ_MEASURE_SIZES];     /* growing numbers of subscriptions, ending with all */
    double match[OMQ_MEASURE_SIZES];     /* for one event, at each size */
    double growth;                       /* b in time = a size^b, over the last step; or NAN */
    double key_change;
    uint64_t key_change_bytes;
    struct omq_attack_yield recovered;
};

/* Every event is sealed and attacked, and the first `matched` are matched. The dataset has at
 * least two events, a sample and a filter. */
struct omq_measures omq_measure(const struct omq_scheme *scheme, const struct omq_dataset *data,
                                size_t matched, struct omq_rng rng);
/* What guessing recovers with no ciphertext at all. */
struct omq_attack_yield omq_measure_baseline(const struct omq_dataset *data);
