/* mix.h - a mix: one queue, ordered by release time with ties shuffled. */
#pragma once

#include "mixnet/mix/hop.h"

struct omq_mix;

struct omq_mix_stats {
    uint64_t released, late, refused;
    size_t queued_bytes;
};

/* Past `max_queued` bytes the mix drops arrivals; it never releases early. */
struct omq_mix *omq_mix_new(const struct omq_hop *hop, size_t max_queued);
void omq_mix_free(struct omq_mix *mix); /* accepts NULL */
void omq_mix_set_params(struct omq_mix *mix, const struct omq_params *params);

/* Queues a copy of a packet that omq_key_ring_unwrap has opened, or says why it is dropped. */
enum omq_err omq_mix_accept(struct omq_mix *mix, const struct omq_unwrapped *unwrapped,
                            struct omq_bytes packet, omq_time now);
/* Yields one packet that is due. Call until false, then wait for the deadline. */
bool omq_mix_poll(struct omq_mix *mix, struct omq_outgoing *out, omq_time now);
omq_time omq_mix_deadline(const struct omq_mix *mix);
struct omq_mix_stats omq_mix_stats(const struct omq_mix *mix);
