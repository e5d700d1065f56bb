/* bucket.h - a token bucket: how every rate is limited. A clock that steps back costs nothing. */
#pragma once

#include <stdbool.h>

#include "base/time.h"

/* So much a second, of which `burst` can be saved up. It may change between calls. */
struct omq_allowance {
    double rate, burst;
};

/* Counts what was spent, so that a zeroed bucket is a full one. */
struct omq_bucket {
    double spent;
    omq_time at; /* of the last call */
};

/* Whether `amount` is left. It spends nothing. */
bool omq_bucket_has(struct omq_bucket *b, struct omq_allowance a, double amount, omq_time now);
/* Spends `amount` even if it is not left. */
void omq_bucket_spend(struct omq_bucket *b, struct omq_allowance a, double amount, omq_time now);
/* Spends `amount` if it is left. */
bool omq_bucket_take(struct omq_bucket *b, struct omq_allowance a, double amount, omq_time now);
/* When an overspent bucket is back at empty; 0 if it is not overspent. The rate must not be 0. */
omq_time omq_bucket_repaid_at(const struct omq_bucket *b, struct omq_allowance a);
