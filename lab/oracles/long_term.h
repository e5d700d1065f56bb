/* long_term.h - the textbook cases of the two attacks that add up many observations. */
#pragma once

#include <stdint.h>

#include "lab/figures/stats.h"

/* In each round of a threshold mix, the target writes to one of her partners, and the rest of the
 * batch to anyone. Gives the rounds after which, by the measured means and spreads, a partner's
 * count stands `deviations` clear of a stranger's. */
struct omq_estimate omq_disclosure_rounds(size_t partners, size_t recipients, size_t batch,
                                          double deviations, uint64_t seed);

/* A subscriber is observed several times, and each time every other user is on with probability
 * `online`. Gives the anonymity set that the lab's intersection attack leaves. */
struct omq_estimate omq_intersection_set(size_t users, double online, size_t observations,
                                         uint64_t seed);
