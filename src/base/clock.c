#include "base/clock.h"

#include <time.h>

#include "base/err.h"

static omq_time read_clock(clockid_t clock) {
    struct timespec now;
    int result = clock_gettime(clock, &now);
    OMQ_ASSERT(result == 0);
    return (omq_time)now.tv_sec * OMQ_SECOND + (omq_time)now.tv_nsec;
}

omq_time omq_clock_utc(void) {
    return read_clock(CLOCK_REALTIME);
}

omq_time omq_clock_monotonic(void) {
    return read_clock(CLOCK_MONOTONIC);
}

omq_time omq_clock_elapsed(void) {
    return read_clock(CLOCK_BOOTTIME);
}

omq_time omq_clock_process_cpu(void) {
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

omq_time omq_clock_thread_cpu(void) {
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

struct timeval omq_clock_timeval(omq_time duration) {
    omq_time micros = duration / OMQ_US + (duration % OMQ_US != 0);
    return (struct timeval){(time_t)(micros / 1000000), (suseconds_t)(micros % 1000000)};
}
