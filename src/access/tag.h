/* tag.h - SPKI tags (RFC 2693, section 6.3.1): sets of requests, as canonical S-expressions.
 * A tag here is what stands inside (tag ...). Ranges are alpha, date, time or numeric, the last
 * meaning decimal text. */
#pragma once

#include "base/buf.h"

/* Appends the intersection; false, with nothing appended, if that is empty. A prefix with a range,
 * or ranges of two orders, have no general intersection and count as empty: so check a request
 * against each tag of a chain, not against their intersection. */
bool omq_tag_intersect(struct omq_buf *out, struct omq_bytes a, struct omq_bytes b);
/* A request is a tag with no * form in it. */
bool omq_tag_allows(struct omq_bytes tag, struct omq_bytes request);
