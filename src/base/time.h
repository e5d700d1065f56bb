/* time.h - time as a value. Only the programs read a clock; the cores are told. */
#pragma once

#include <stdint.h>

/* Nanoseconds: a duration, or an instant since 1970 UTC. Rounds and epochs are shared between
 * machines, so instants come from the system clock, and may step. */
typedef uint64_t omq_time;

#define OMQ_NEVER UINT64_MAX
#define OMQ_US ((omq_time)1000)
#define OMQ_MS (1000 * OMQ_US)
#define OMQ_SECOND (1000 * OMQ_MS)
#define OMQ_MINUTE (60 * OMQ_SECOND)
#define OMQ_HOUR (60 * OMQ_MINUTE)
#define OMQ_DAY (24 * OMQ_HOUR)

/* How long after `then` it is, or 0 if `then` is yet to come. */
static inline omq_time omq_time_since(omq_time now, omq_time then) {
    return now > then ? now - then : 0;
}

static inline omq_time omq_time_min(omq_time a, omq_time b) {
    return a < b ? a : b;
}

/* The wait before a retry: min(first * 2^failures, longest). */
static inline omq_time omq_time_doubled(unsigned failures, omq_time first, omq_time longest) {
    return failures < 64 && first <= longest >> failures ? first << failures : longest;
}
