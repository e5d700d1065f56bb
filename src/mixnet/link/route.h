/* route.h - the cascade and matcher in use, and the packets that travel that way. */
#pragma once

#include "directory/directory.h"
#include "mixnet/link/pending.h"

struct omq_mix_route {
    const struct omq_directory *directory;
    const struct omq_plan *plan; /* NULL while there is no cascade to use */
    size_t cascade, matcher;
    uint8_t entry_id[OMQ_ID_LEN], matcher_id[OMQ_ID_LEN];
    uint8_t link[OMQ_ID_LEN];
};

/* Finds the same entry mix and matcher in the plan in force, or else takes new ones. */
void omq_mix_route_resolve(struct omq_mix_route *route, const struct omq_directory *directory,
                           omq_time now, struct omq_rng rng);
/* Moves to the cascade's next matcher or, after the last or with `skip_cascade`, to the next
 * cascade. Every client of a cascade moves the same way, so that they stay one crowd. */
void omq_mix_route_advance(struct omq_mix_route *route, bool skip_cascade);
const struct omq_node *omq_mix_route_entry(const struct omq_mix_route *route);
bool omq_mix_route_has_keys(const struct omq_mix_route *route, omq_time start);

/* Fills an empty buffer with the packet for a request that starts at `start`: the round's time
 * under steady, or now. Sets the pending request's secret and planned time. */
OMQ_MUST_USE enum omq_err omq_mix_route_wrap(const struct omq_mix_route *route,
                                             const struct omq_suite *suite, struct omq_rng rng,
                                             omq_time start, struct omq_request *request,
                                             struct omq_pending_request *pending,
                                             struct omq_buf *packet);
