/* clock.h - the system's clocks. Never called from a core. */
#pragma once

#include <sys/time.h>

#include "base/time.h"

omq_time omq_clock_utc(void);
/* For measuring durations; its zero is arbitrary. */
omq_time omq_clock_monotonic(void);
/* The same, but it runs on while the machine sleeps. */
omq_time omq_clock_elapsed(void);
/* The processor time that this thread, or all of them, has used. */
omq_time omq_clock_thread_cpu(void);
omq_time omq_clock_process_cpu(void);

/* A duration, rounded up. */
struct timeval omq_clock_timeval(omq_time duration);
