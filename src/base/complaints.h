/* complaints.h - log lines that an app can cause at any rate, as by reconnecting in a loop. */
#ifndef OMQ_BASE_COMPLAINTS_H
#define OMQ_BASE_COMPLAINTS_H

#include "base/bucket.h"
#include "base/log.h"

/* A zeroed one has logged nothing. */
struct omq_complaints {
    struct omq_bucket lines;
};

/* Counts a line, unless it is past 30 at once and 30 a minute. */
bool omq_complaints_allow(struct omq_complaints *complaints);
/* As omq_log, within that rate. */
#define OMQ_COMPLAIN(complaints, level, ...)                                                       \
    (omq_complaints_allow(complaints) ? omq_log(level, __VA_ARGS__) : (void)0)

#endif
