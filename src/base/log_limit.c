#include "base/log_limit.h"

#include "base/clock.h"

bool omq_log_limit_allow(struct omq_log_limit *log_limit) {
    static const struct omq_allowance thirty_a_minute = {.rate = 0.5, .burst = 30};
    return omq_bucket_take(&log_limit->lines, thirty_a_minute, 1, omq_clock_monotonic());
}
