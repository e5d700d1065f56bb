#include "base/rng.h"

#include <math.h>

#include "base/reader.h"

void omq_rng_fill(struct omq_rng rng, void *out, size_t len) {
    rng.fill(rng.ctx, out, len);
}

uint64_t omq_rng_u64(struct omq_rng rng) {
    uint8_t bytes[8];
    omq_rng_fill(rng, bytes, sizeof bytes);
    return omq_load_u64(bytes);
}

uint64_t omq_rng_below(struct omq_rng rng, uint64_t bound) {
    OMQ_ASSERT(bound > 0);
    uint64_t uneven = -bound % bound;
    uint64_t value = omq_rng_u64(rng);
    while (value < uneven)
        value = omq_rng_u64(rng);
    return value % bound;
}

double omq_rng_unit(struct omq_rng rng) {
    return (double)(omq_rng_u64(rng) >> 11) * 0x1p-53;
}

omq_time omq_rng_exponential(struct omq_rng rng, omq_time mean) {
    return (omq_time)(-log1p(-omq_rng_unit(rng)) * (double)mean);
}
