#include "mixnet/link/network_clock.h"

#include "base/mem.h"

void omq_network_clock_set(struct omq_network_clock *clock, omq_time theirs, omq_time now) {
    int64_t ahead = (int64_t)theirs - (int64_t)now;
    *clock = (struct omq_network_clock){true, {ahead, ahead}, now, now};
}

/* Old readings are forgotten, since the two clocks drift apart. */
void omq_network_clock_adjust(struct omq_network_clock *clock, omq_time theirs, omq_time now) {
    omq_time most = omq_network_clock_read(clock, now) + (now - clock->adjusted);
    int64_t ahead = (int64_t)omq_time_min(theirs, most) - (int64_t)now;
    clock->adjusted = now;
    if (now >= clock->minute + OMQ_MINUTE) {
        clock->minute = now;
        clock->ahead[1] = clock->ahead[0];
        clock->ahead[0] = ahead;
    }
    clock->ahead[0] = OMQ_MAX(clock->ahead[0], ahead);
}

omq_time omq_network_clock_read(const struct omq_network_clock *clock, omq_time now) {
    return (omq_time)((int64_t)now + OMQ_MAX(clock->ahead[0], clock->ahead[1]));
}
