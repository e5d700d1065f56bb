#include "base/complaints.h"

#include "base/clock.h"

bool omq_complaints_allow(struct omq_complaints *complaints) {
    static const struct omq_allowance thirty_a_minute = {.rate = 0.5, .burst = 30};
    return omq_bucket_take(&complaints->lines, thirty_a_minute, 1, omq_clock_monotonic());
}
