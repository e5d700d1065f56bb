/* lag.h - how far behind the log a reader is in time, from the heads that replies gave.
 * A zeroed struct has heard of none. Times never step. */
#pragma once

#include "base/buf.h"
#include "base/time.h"

struct omq_lag {
    struct omq_buf samples; /* heads that the cursor has yet to reach, oldest first */
    omq_time spacing;
    omq_time complete_at; /* it has everything that was logged by then */
};

void omq_lag_note(struct omq_lag *lag, uint64_t head, uint64_t cursor, omq_time now);
/* Since it last had everything; or since `started`, if it never had. */
omq_time omq_lag_read(const struct omq_lag *lag, uint64_t cursor, omq_time started, omq_time now);
void omq_lag_clear(struct omq_lag *lag);
