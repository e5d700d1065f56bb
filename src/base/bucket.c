#include "base/bucket.h"

#include "base/mem.h"

static void refill(struct omq_bucket *b, struct omq_allowance a, omq_time now) {
    double earned = a.rate * (double)omq_time_since(now, b->at) / (double)OMQ_SECOND;
    b->spent = OMQ_MAX(b->spent - earned, 0);
    b->at = now;
}

bool omq_bucket_has(struct omq_bucket *b, struct omq_allowance a, double amount, omq_time now) {
    refill(b, a, now);
    return b->spent + amount <= a.burst;
}

void omq_bucket_spend(struct omq_bucket *b, struct omq_allowance a, double amount, omq_time now) {
    refill(b, a, now);
    b->spent += amount;
}

bool omq_bucket_take(struct omq_bucket *b, struct omq_allowance a, double amount, omq_time now) {
    bool left = omq_bucket_has(b, a, amount, now);
    if (left)
        b->spent += amount;
    return left;
}

omq_time omq_bucket_repaid_at(const struct omq_bucket *b, struct omq_allowance a) {
    double excess = b->spent - a.burst;
    return excess > 0 ? b->at + (omq_time)(excess / a.rate * (double)OMQ_SECOND) : 0;
}
