/* oracles.h - measures, on the real core, two things that have known answers. */
#pragma once

#include <stdint.h>

#include "lab/figures/stats.h"

/* Crowds: `nodes` all link to one another, and each honest one publishes. Of the walks that meet
 * one of `spies`, the share that came straight from the publisher. One sample is one network. */
struct omq_estimate omq_oracle_crowds(size_t nodes, size_t spies, double go_on, size_t samples,
                                      uint64_t seed);
/* Probabilistic forwarding on a random overlay of degree 4: how many nodes one recruit brings in,
 * itself included. The known answer needs so many nodes that cycles are rare. */
struct omq_estimate omq_oracle_forwarding(size_t nodes, double cover, size_t samples,
                                          uint64_t seed);
