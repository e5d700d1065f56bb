/* seeded.h - a repeatable generator for tests and simulations. Its output is predictable, so it is
 * never linked into a daemon. */
#pragma once

#include "base/rng.h"

struct omq_seeded {
    uint64_t state;
};

/* Seeds `seeded`, which must outlive the result. */
struct omq_rng omq_seeded_rng(struct omq_seeded *seeded, uint64_t seed);
