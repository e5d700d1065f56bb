#include "mixnet/matcher/ages.h"

static struct omq_log_record *at(const struct omq_deque *records, size_t index) {
    return omq_deque_at(records, index);
}

void omq_ages_date(struct omq_ages *ages, const struct omq_deque *records, omq_time now) {
    size_t first = records->len;
    while (first > 0 && at(records, first - 1)->position > ages->dated)
        first--;
    for (; first < records->len; first++) {
        at(records, first)->time = now;
        ages->dated = at(records, first)->position;
    }
}

/* A stamp in the future is wrong, so that record takes the next record's time. A record stamped
 * earlier than the one before it takes that one's time, since searches need times in order. */
static void date_replayed(const struct omq_ages *ages, const struct omq_deque *records,
                          omq_time utc) {
    size_t count = omq_log_record_search(records, ages->replayed);
    omq_time time = OMQ_RUN_START;
    for (size_t i = count; i-- > 0;) {
        if (at(records, i)->time <= utc)
            time = omq_time_min(omq_ages_from_utc(ages, at(records, i)->time), OMQ_RUN_START);
        at(records, i)->time = time;
    }
    for (size_t i = 1; i < count; i++)
        at(records, i)->time = OMQ_MAX(at(records, i)->time, at(records, i - 1)->time);
}

static void make_younger(const struct omq_ages *ages, const struct omq_deque *records,
                         omq_time by) {
    for (size_t i = omq_log_record_search(records, ages->replayed); i-- > 0;)
        at(records, i)->time += omq_time_min(by, OMQ_RUN_START - at(records, i)->time);
}

/* A later step can make the replayed records younger, and never older. */
void omq_ages_confirm(struct omq_ages *ages, const struct omq_deque *records,
                      const struct omq_params *params, omq_time utc, omq_time now) {
    omq_time offset = omq_time_since(now, utc);
    if (ages->confirmed && offset < ages->offset + OMQ_SECOND && ages->offset < offset + OMQ_SECOND)
        return;
    ages->offset = offset;
    if (!ages->confirmed)
        date_replayed(ages, records, utc);
    else if (offset > ages->replayed_offset)
        make_younger(ages, records, offset - ages->replayed_offset);
    ages->replayed_offset = OMQ_MAX(ages->replayed_offset, offset);
    ages->doubt = 2 * omq_params_max_age(params) + OMQ_SECOND;
    ages->confirmed = true;
}

omq_time omq_ages_of(const struct omq_ages *ages, const struct omq_log_record *record,
                     omq_time now) {
    bool unknown = record->position <= ages->replayed && !ages->confirmed;
    return omq_time_since(now, unknown ? OMQ_RUN_START : record->time);
}

omq_time omq_ages_from_utc(const struct omq_ages *ages, omq_time utc) {
    return ages->offset + omq_time_min(utc, OMQ_NEVER - ages->offset);
}
