/* registration.h - the event by which a gateway has the matcher fill a feed for one query.
 * It is a retained event of generation 0 with no tokens, so no query matches it, and every matcher
 * finds it in the log. It holds nothing of the gateway. */
#pragma once

#include "base/rng.h"
#include "event/query.h"

#define OMQ_REGISTRATION_DAYS 35U

struct omq_registration {
    uint32_t until; /* days since 1970 */
    struct omq_feed_name feed;
    struct omq_query query;
};

/* Appends the submission. `query` must parse. Its slot is the same for all who have that query. */
void omq_registration_write(struct omq_buf *out, struct omq_feed_name feed, struct omq_bytes query,
                            uint32_t until, struct omq_rng rng);
/* False if the event is none. The query points into it. */
bool omq_registration_read(struct omq_registration *out, const struct omq_event *event);
