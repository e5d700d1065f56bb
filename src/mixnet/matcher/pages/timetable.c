#include "mixnet/matcher/pages/timetable.h"

#include "event/params.h"

/* Batches whose rounds have had their bulletins by the clock keep it quiet only for so long. */
#define MAX_QUIET 3 /* periods */

void omq_pager_timetable_add(struct omq_pager_timetable *t, omq_time round, omq_time leaves,
                             omq_time utc) {
    if (t->covered > utc + 2 * OMQ_MAX_SKEW) /* UTC has stepped back */
        t->newest = t->covered = 0;
    if (round <= t->newest)
        return;
    t->newest = round;
    t->batch_at = leaves;
    if (round <= t->covered)
        return;
    t->covered = round;
    omq_heap_push(&t->due, leaves, 0, t);
}

static omq_time silence_at(const struct omq_pager_timetable *t, omq_time period) {
    return OMQ_MAX(t->batch_at + period + period / 2, t->signed_at + period);
}

omq_time omq_pager_timetable_next(const struct omq_pager_timetable *t, omq_time period) {
    omq_time by_clock = omq_time_min(silence_at(t, period), t->signed_at + MAX_QUIET * period);
    return t->due.len > 0 ? omq_heap_next(&t->due) : by_clock;
}

void omq_pager_timetable_done(struct omq_pager_timetable *t, omq_time period, omq_time now) {
    if (t->covered && t->due.len == 0 && now >= silence_at(t, period))
        t->covered += period;
    while (omq_heap_pop(&t->due, now))
        continue;
    t->signed_at = now;
}
