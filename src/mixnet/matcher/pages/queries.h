/* queries.h - starts and ends the feeds of registered queries; see mixnet/pages/registration.h. */
#pragma once

#include "mixnet/matcher/pages/edition.h"

#define OMQ_MAX_REGISTERED 256 /* in a space: one event may add a page to each */

/* Takes a retained value, which may be a registration. A new one's feed starts behind, unless the
 * pager is about to replay all that it lacks. */
void omq_queries_add(struct omq_edition *e, const struct omq_log_record *value, bool starting);
/* The feed that a value is the registration of, or NULL. */
struct omq_paged_feed *omq_queries_find(const struct omq_edition *e,
                                        const struct omq_log_record *value);
void omq_queries_end(struct omq_edition *e, struct omq_paged_feed *feed);
/* Goes through every retained value: ends what has expired, and starts what had no room. */
void omq_queries_review(struct omq_edition *e, bool starting);
