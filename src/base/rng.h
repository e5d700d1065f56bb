/* rng.h - randomness as a value, so that tests and the lab can replay a run.
 * Daemons pass omq_rng_system() from crypto/random.h. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/time.h"

struct omq_rng {
    void (*fill)(void *ctx, uint8_t *out, size_t len);
    void *ctx;
};

void omq_rng_fill(struct omq_rng rng, void *out, size_t len);
uint64_t omq_rng_u64(struct omq_rng rng);
/* Uniform in [0, bound), without bias. `bound` is at least 1. */
uint64_t omq_rng_below(struct omq_rng rng, uint64_t bound);
/* Uniform in [0, 1). */
double omq_rng_unit(struct omq_rng rng);
omq_time omq_rng_exponential(struct omq_rng rng, omq_time mean);
