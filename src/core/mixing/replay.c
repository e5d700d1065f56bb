#include "core/mixing/replay.h"

/* An open-addressed table of 32-bit fingerprints, at most three quarters full. A fresh tag is
 * mistaken for a replay about once in 500 million times, and is then retried like any loss. */
struct filter {
    uint64_t multiplier; /* secret, so that a sender cannot aim tags at one run of slots */
    uint64_t count;
    uint32_t slots[];
};

size_t omq_replay_size(size_t capacity) {
    return sizeof(struct filter) + (capacity + 2) / 3 * 4 * sizeof(uint32_t);
}

static size_t slot_count(size_t size) {
    return (size - sizeof(struct filter)) / sizeof(uint32_t);
}

bool omq_replay_is_full(const void *memory, size_t size) {
    return ((const struct filter *)memory)->count >= slot_count(size) / 4 * 3;
}

enum omq_err omq_replay_add(void *memory, size_t size, const uint8_t tag[static OMQ_SPHINX_TAG_LEN],
                            struct omq_rng rng) {
    struct filter *filter = memory;
    size_t slots = slot_count(size);
    uint32_t print = (uint32_t)omq_load_u64(tag + 8);
    print += print == 0;
    if (omq_replay_is_full(memory, size))
        return OMQ_ERR_FULL;
    if (filter->multiplier == 0)
        filter->multiplier = omq_rng_u64(rng) | 1;
    size_t at = (size_t)(omq_load_u64(tag) * filter->multiplier >> 24) % slots;
    for (size_t probes = 0; filter->slots[at] != 0; at = (at + 1) % slots) {
        if (filter->slots[at] == print)
            return OMQ_ERR_REPLAY;
        if (++probes == slots) /* only in a damaged file */
            return OMQ_ERR_FULL;
    }
    filter->count++;
    filter->slots[at] = print;
    return OMQ_OK;
}

void omq_replay_close(void *memory) {
    ((struct filter *)memory)->count = UINT64_MAX;
}
