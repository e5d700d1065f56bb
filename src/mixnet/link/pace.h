/* pace.h - a gateway's rounds: which come next, and when their packets are made and leave.
 * It depends on nothing but the clock, the parameters and the class. Times are the network's. */
#pragma once

#include "event/params.h"

struct omq_timetable {
    omq_time interval; /* between this gateway's rounds */
    omq_time lead;     /* a round's packets leave this long before it */
    omq_time notice;   /* and are made this long before they leave */
    omq_time next;     /* the first round whose packets are not made */
};

/* Starts at the first round that can still be made in time. */
void omq_timetable_start(struct omq_timetable *t, omq_time now);
/* Gives the next round once its packets are to be made. Rounds that were missed are skipped, since
 * a burst would stand out. */
bool omq_timetable_take(struct omq_timetable *t, omq_time now, omq_time *round);
omq_time omq_timetable_deadline(const struct omq_timetable *t);
