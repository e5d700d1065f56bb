/* sessions.h - the keys that a gateway shares with mixes 2 and 3, for one connection. */
#pragma once

#include "base/deque.h"
#include "mixnet/link/route.h"
#include "mixnet/pages/read.h"

struct omq_link_session {
    uint32_t epoch;
    uint8_t public_keys[OMQ_MIX_LAYERS][OMQ_KEM_LEN];
    struct omq_read_session sent;
    struct omq_read_key keys[OMQ_MIX_LAYERS];
};

/* A zeroed struct has none. */
struct omq_link_sessions {
    struct omq_deque list;
};

/* The session for a round, made if need be. NULL if the directory has no usable keys for it. */
const struct omq_link_session *omq_link_sessions_at(struct omq_link_sessions *s,
                                                    const struct omq_mix_route *route,
                                                    omq_time round, const struct omq_suite *suite,
                                                    struct omq_rng rng);
/* Erases those of the epochs before this one. */
void omq_link_sessions_expire(struct omq_link_sessions *s, uint32_t epoch);
void omq_link_sessions_clear(struct omq_link_sessions *s);
