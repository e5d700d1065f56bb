/* complaints.h - log lines that an app can cause at any rate, as by reconnecting in a loop. */
#ifndef OMQ_PROXY_LOG_COMPLAINTS_H
#define OMQ_PROXY_LOG_COMPLAINTS_H

#include "base/log.h"
#include "base/time.h"

/* A zeroed one has logged nothing. */
struct omq_complaints {
    omq_time since;
    unsigned count;
};

/* Counts a line, unless 30 have been counted within the minute. */
bool omq_complaints_allow(struct omq_complaints *complaints);
/* As omq_log, within that rate. */
#define OMQ_COMPLAIN(complaints, level, ...)                                                       \
    (omq_complaints_allow(complaints) ? omq_log(level, __VA_ARGS__) : (void)0)

#endif
