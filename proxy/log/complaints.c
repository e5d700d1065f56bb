#include "proxy/log/complaints.h"

#include "base/clock.h"

#define A_MINUTE 30

bool omq_complaints_allow(struct omq_complaints *complaints) {
    omq_time now = omq_clock_monotonic();
    if (now - complaints->since > OMQ_MINUTE)
        *complaints = (struct omq_complaints){now, 0};
    return ++complaints->count <= A_MINUTE;
}
