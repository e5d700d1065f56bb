/* audience.h - a publisher's own limit on who reads what it writes under a prefix.
 * A space keeps them as (filter:bytes16 | members:bytes32)*. */
#pragma once

#include "space/identity.h"
#include "space/space.h"

#define OMQ_AUDIENCE_MAX_MEMBERS 128

/* Limits a checked filter of the form PREFIX/# to these members and the publisher, in place of any
 * earlier limit on the same filter. With no members, lifts the limit. False, changing nothing, past
 * OMQ_SPACE_MAX_AUDIENCES. */
bool omq_audience_set(struct omq_space *space, struct omq_bytes filter,
                      const struct omq_principal *members, size_t count);
/* Consumes one limit from a reader over `audiences`; false at its end. */
bool omq_audience_next(struct omq_reader *r, struct omq_bytes *filter, struct omq_bytes *members);
/* The members of the narrowest limit over a topic, as an array of struct omq_principal; or empty.
 */
struct omq_bytes omq_audience_find(const struct omq_space *space, struct omq_bytes topic);

/* Appends boxes:bytes32 | sealed, where each box holds the key of `sealed`. */
void omq_audience_seal(struct omq_buf *out, const struct omq_space *space, struct omq_bytes members,
                       struct omq_bytes plain, struct omq_rng rng);
OMQ_MUST_USE enum omq_err omq_audience_open(struct omq_buf *out, const struct omq_space *space,
                                            struct omq_bytes envelope);
