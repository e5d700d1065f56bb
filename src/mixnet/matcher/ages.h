/* ages.h - how old the log's records are, whatever the wall clock does.
 *
 * Each record gets a time on the run's clock, which never steps and reads OMQ_RUN_START when the
 * matcher becomes ready. Only a record from before then needs its stored stamp, and so UTC. That is
 * believed only when a request arrives, since its sender and three mixes then agree on the epoch.
 * Until the first one, such a record is taken to be as old as the run. */
#pragma once

#include "mixnet/matcher/log_record.h"

#define OMQ_RUN_START ((omq_time)1 << 63)

struct omq_ages {
    uint64_t replayed; /* the last position from before the run */
    uint64_t dated;    /* the last whose record has been given a time */
    bool confirmed;
    /* The run's clock less UTC: at the last request, and as the replayed records were dated. */
    omq_time offset, replayed_offset;
    omq_time doubt; /* how much older than they are those may seem */
};

/* Gives the time `now` to the records that have come since the last call. */
void omq_ages_date(struct omq_ages *ages, const struct omq_deque *records, omq_time now);
/* A request has been admitted under these parameters, at `utc`. */
void omq_ages_confirm(struct omq_ages *ages, const struct omq_deque *records,
                      const struct omq_params *params, omq_time utc, omq_time now);
omq_time omq_ages_of(const struct omq_ages *ages, const struct omq_log_record *record,
                     omq_time now);
/* An instant of UTC on the run's clock. */
omq_time omq_ages_from_utc(const struct omq_ages *ages, omq_time utc);
