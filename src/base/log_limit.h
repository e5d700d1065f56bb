/* log_limit.h - log lines that an app can cause at any rate, as by reconnecting in a loop. */
#pragma once

#include "base/bucket.h"
#include "base/log.h"

/* A zeroed one has logged nothing. */
struct omq_log_limit {
    struct omq_bucket lines;
};

/* Counts a line, unless it is past 30 at once and 30 a minute. */
bool omq_log_limit_allow(struct omq_log_limit *log_limit);
/* As omq_log, within that rate. */
#define OMQ_LOG_LIMITED(log_limit, level, ...)                                                     \
    (omq_log_limit_allow(log_limit) ? omq_log(level, __VA_ARGS__) : (void)0)
