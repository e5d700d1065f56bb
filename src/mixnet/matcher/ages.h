/* ages.h - how old the log's entries are, whatever the wall clock does.
 *
 * Each entry gets a time on the run's clock, which never steps and reads OMQ_RUN_START when the
 * matcher becomes ready. Only an entry from before then needs its stored stamp, and so UTC. That is
 * believed only when a request arrives, since its sender and three mixes then agree on the epoch.
 * Until the first one, such an entry is taken to be as old as the run. */
#ifndef OMQ_MIXNET_MATCHER_AGES_H
#define OMQ_MIXNET_MATCHER_AGES_H

#include "mixnet/matcher/entry.h"

#define OMQ_RUN_START ((omq_time)1 << 63)

struct omq_ages {
    uint64_t replayed; /* the last position from before the run */
    uint64_t dated;    /* the last whose entry has been given a time */
    bool confirmed;
    /* The run's clock less UTC: at the last request, and as the replayed entries were dated. */
    omq_time offset, replayed_offset;
    omq_time doubt; /* how much older than they are those may seem */
};

/* Gives the time `now` to the entries that have come since the last call. */
void omq_ages_date(struct omq_ages *ages, const struct omq_deque *entries, omq_time now);
/* A request has been admitted under these parameters, at `utc`. */
void omq_ages_confirm(struct omq_ages *ages, const struct omq_deque *entries,
                      const struct omq_params *params, omq_time utc, omq_time now);
omq_time omq_ages_of(const struct omq_ages *ages, const struct omq_entry *entry, omq_time now);
/* An instant of UTC on the run's clock. */
omq_time omq_ages_from_utc(const struct omq_ages *ages, omq_time utc);

#endif
