/* timetable.h - when bulletins are due: one in each round, with the replies to its first batch,
 * or by the clock while no batch comes. A zeroed struct has one due at once. */
#pragma once

#include "base/heap.h"
#include "base/time.h"

/* Rounds are in UTC, and the rest on the run's clock. */
struct omq_pager_timetable {
    struct omq_heap due;
    omq_time newest;  /* the round of a batch */
    omq_time covered; /* the last round that has a bulletin */
    omq_time batch_at, signed_at;
};

/* A batch is whole, and its replies leave at a time. */
void omq_pager_timetable_add(struct omq_pager_timetable *t, omq_time round, omq_time leaves,
                             omq_time utc);
omq_time omq_pager_timetable_next(const struct omq_pager_timetable *t, omq_time period);
/* A bulletin has been signed. */
void omq_pager_timetable_done(struct omq_pager_timetable *t, omq_time period, omq_time now);
