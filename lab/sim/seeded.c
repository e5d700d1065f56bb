#include "lab/sim/seeded.h"

#include <endian.h>
#include <string.h>

/* SplitMix64 (Steele, Lea and Flood, 2014). */
static uint64_t next(struct omq_seeded *seeded) {
    uint64_t z = seeded->state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

static void fill(void *ctx, uint8_t *out, size_t len) {
    for (; len >= sizeof(uint64_t); out += sizeof(uint64_t), len -= sizeof(uint64_t)) {
        uint64_t word = htole64(next(ctx));
        memcpy(out, &word, sizeof word);
    }
    if (len > 0) {
        uint64_t word = htole64(next(ctx));
        memcpy(out, &word, len);
    }
}

struct omq_rng omq_seeded_rng(struct omq_seeded *seeded, uint64_t seed) {
    seeded->state = seed;
    seeded->state = next(seeded);
    return (struct omq_rng){.fill = fill, .ctx = seeded};
}
