#include "mixnet/link/pace.h"

static omq_time first_after(const struct omq_timetable *t, omq_time time) {
    return (time / t->interval + 1) * t->interval;
}

void omq_timetable_start(struct omq_timetable *t, omq_time now) {
    t->next = first_after(t, now + t->lead);
}

bool omq_timetable_take(struct omq_timetable *t, omq_time now, omq_time *round) {
    /* With no notice, a round's packets are made as soon after their time as can be. */
    t->next = OMQ_MAX(t->next,
                      first_after(t, omq_time_since(now + t->lead, t->notice ? 0 : t->interval)));
    if (now < omq_timetable_deadline(t))
        return false;
    *round = t->next;
    t->next += t->interval;
    return true;
}

omq_time omq_timetable_deadline(const struct omq_timetable *t) {
    return omq_time_since(t->next, t->lead + t->notice);
}
