#include "mixnet/mix/replay.h"

/* Open-addressed tables of 32-bit fingerprints, each at most three quarters full. A large filter
 * is SEGMENTS of them, filled in turn: only the one in use is dirty, so a mapped file is not
 * rewritten whole every few seconds, and memory follows the traffic. A fresh tag is mistaken for a
 * replay about once in 500 million times for each full table, and is then retried like any loss. */
struct filter {
    uint64_t multiplier; /* secret, so that a sender cannot aim tags at one run of slots */
    uint64_t count;
    uint32_t slots[];
};

#define SEGMENTS ((size_t)32)
#define LARGE ((size_t)1 << 20) /* slots; a multiple of 4 * SEGMENTS */

struct shape {
    size_t segments;
    size_t slots, tags; /* in each */
};

static struct shape shape_of(size_t size) {
    size_t slots = (size - sizeof(struct filter)) / sizeof(uint32_t);
    size_t segments = slots >= LARGE ? SEGMENTS : 1;
    return (struct shape){segments, slots / segments, slots / segments / 4 * 3};
}

size_t omq_replay_size(size_t capacity) {
    size_t quads = (capacity + 2) / 3;
    if (4 * quads >= LARGE)
        quads = (quads + SEGMENTS - 1) / SEGMENTS * SEGMENTS;
    return sizeof(struct filter) + 4 * quads * sizeof(uint32_t);
}

bool omq_replay_is_full(const void *memory, size_t size) {
    struct shape shape = shape_of(size);
    return ((const struct filter *)memory)->count >= shape.segments * shape.tags;
}

/* The slot that holds the print, or else the free one where it belongs. NULL only in a damaged
 * file. */
static uint32_t *find(uint32_t *table, size_t slots, size_t at, uint32_t print) {
    for (size_t probes = 0; probes < slots; probes++) {
        if (table[at] == 0 || table[at] == print)
            return &table[at];
        at = at + 1 < slots ? at + 1 : 0;
    }
    return NULL;
}

enum omq_err omq_replay_add(void *memory, size_t size, const uint8_t tag[static OMQ_SPHINX_TAG_LEN],
                            struct omq_rng rng) {
    struct filter *filter = memory;
    struct shape shape = shape_of(size);
    uint32_t *slot = NULL;
    uint32_t print = (uint32_t)omq_load_u64(tag + 8);
    print += print == 0;
    if (omq_replay_is_full(memory, size))
        return OMQ_ERR_FULL;
    if (filter->multiplier == 0)
        filter->multiplier = omq_rng_u64(rng) | 1;
    size_t home = (size_t)(omq_load_u64(tag) * filter->multiplier >> 24) % shape.slots;
    size_t last = filter->count / shape.tags;
    for (size_t i = 1; i <= last; i++)
        __builtin_prefetch(&filter->slots[i * shape.slots + home]);
    for (size_t i = 0; i <= last; i++) {
        slot = find(&filter->slots[i * shape.slots], shape.slots, home, print);
        if (!slot || *slot == print)
            return slot ? OMQ_ERR_REPLAY : OMQ_ERR_FULL;
    }
    filter->count++;
    *slot = print;
    return OMQ_OK;
}

void omq_replay_close(void *memory) {
    ((struct filter *)memory)->count = UINT64_MAX;
}
