/* shamir.h - Shamir's secret sharing over GF(2^8), byte by byte, in constant time.
 * A share is x:u8 | y, one byte longer than the secret. Shares are not authenticated. */
#pragma once

#include "base/buf.h"
#include "base/rng.h"

#define OMQ_SHAMIR_MAX_SHARES 255

/* Appends a share to each of `count` buffers, for x = 1 to count. Any `threshold` of them give the
 * secret. 1 <= threshold <= count <= OMQ_SHAMIR_MAX_SHARES. */
void omq_shamir_split(struct omq_buf *shares, size_t count, size_t threshold,
                      struct omq_bytes secret, struct omq_rng rng);
/* Appends the secret, or noise if there are too few shares. OMQ_ERR_MALFORMED if there are none,
 * if their lengths differ, or if an x is zero or repeated. */
OMQ_MUST_USE enum omq_err omq_shamir_combine(struct omq_buf *secret, const struct omq_bytes *shares,
                                             size_t count);
