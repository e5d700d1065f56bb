/* cache.h - the work that is the same for every event of a topic, done once. */
#pragma once

#include "crypto/table.h"
#include "space/keys.h"
#include "space/space.h"
#include "space/tokens.h"

#define OMQ_CACHE_MAX_BYTES (16 * OMQ_MIB)

struct omq_topic {
    /* A reader's `chain` is the last one that it verified. */
    struct omq_branch branch;
    uint64_t *tokens; /* a writer's */
    size_t token_count;
    struct omq_buf key;
    UT_hash_handle hh;
};

/* Both fail as their counterparts in keys.h do. The topic lasts until the next call. */
OMQ_MUST_USE enum omq_err omq_cache_for_writing(struct omq_topic **out, struct omq_space *space,
                                                const struct omq_generation *generation,
                                                struct omq_bytes topic);
OMQ_MUST_USE enum omq_err omq_cache_for_reading(struct omq_topic **out, struct omq_space *space,
                                                const struct omq_generation *generation,
                                                struct omq_bytes path);
/* Call whenever the space's keys change. */
void omq_cache_clear(struct omq_space *space);
