/* network_clock.h - the entry mix's clock, as a gateway reckons it from the ticks.
 * Nothing on the link then depends on the gateway's own wall clock, whose error would be a
 * fingerprint. `now` is by a clock that never steps. */
#pragma once

#include <stdbool.h>

#include "base/time.h"

/* A zeroed struct has had no reading. */
struct omq_network_clock {
    bool known;
    /* How far the entry's clock is ahead of `now`: the best of the readings in this minute, and in
     * the one before. A tick can only be delayed, so the best is the highest. */
    int64_t ahead[2];
    omq_time minute, adjusted;
};

/* The first reading of a connection, and each later one. Those can at most double the clock's
 * speed, so an entry cannot make a gateway race through its rounds. */
void omq_network_clock_set(struct omq_network_clock *clock, omq_time theirs, omq_time now);
void omq_network_clock_adjust(struct omq_network_clock *clock, omq_time theirs, omq_time now);
/* Behind the true time by the quickest trip of a tick. */
omq_time omq_network_clock_read(const struct omq_network_clock *clock, omq_time now);
