/* multipath.h - an event's key, split by Shamir's scheme over disjoint paths of brokers
 * (after Munster and Jacobsen 2018), against brokers that pool what they carry. */
#pragma once

#include "base/rng.h"
#include "lab/figures/stats.h"

#define OMQ_MULTIPATH_MAX_PATHS 32

struct omq_multipath_study {
    size_t paths, threshold; /* 1 <= threshold <= paths */
    size_t hops;             /* brokers on each path */
    double colluding;        /* the chance that any one broker does */
};

struct omq_multipath_result {
    struct omq_estimate exposed; /* the colluders rebuilt the key */
    struct omq_estimate blocked; /* the subscriber could not, once they dropped their shares */
    double expected;             /* `exposed`, by the binomial distribution */
    double messages, bytes;      /* for one key, over all links */
};

struct omq_multipath_result omq_multipath_measure(const struct omq_multipath_study *setup,
                                                  size_t trials, struct omq_rng rng);
