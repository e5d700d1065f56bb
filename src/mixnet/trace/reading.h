/* reading.h - observations of private reads. The arguments are as in observation.h. */
#pragma once

#include "mixnet/pages/read.h"
#include "mixnet/trace/observation.h"

/* OMQ_SAW_FRAME, at either end of a gateway's link: a frame of `size` bytes that is no request or
 * reply. The bytes of `name` are, from the lowest, its type, its unit and the units that it orders.
 *
 *   frame           `mark`               `value`
 *   query, answer   its omq_packet_mark  its round
 *   bulletin        its first page       its count of pages
 *   any other       0                    0
 */
void omq_observer_frame(struct omq_observer observer, struct omq_observation seen,
                        enum omq_frame_type type, struct omq_bytes body);

/* OMQ_SAW_VECTOR, for each of a unit's reads and then each mix: mix `name` has a vector with the
 * digest `mark` for the round `value`, and `size` is twice the unit plus the read. The gateway
 * reports all three, since it knows them. `query` has the entry's two vectors. */
void omq_observer_read(struct omq_observer observer, struct omq_observation seen,
                       const struct omq_suite *suite,
                       const struct omq_read_key keys[static OMQ_MIX_LAYERS],
                       struct omq_read_unit unit, const uint8_t *query);

/* OMQ_SAW_PAGE, at a matcher: page `name` has some of the event `mark`, which has the token
 * `value`. */
void omq_observer_page(struct omq_observer observer, struct omq_observation seen, uint64_t page,
                       struct omq_bytes event);

/* A digest is linear: that of the XOR of two vectors is the XOR of theirs. */
uint64_t omq_vector_digest(const uint8_t vector[static OMQ_VECTOR_LEN]);
/* The digest of the vector that selects only this row, and the way back. */
uint64_t omq_row_digest(size_t row);
bool omq_digest_row(size_t *row, uint64_t digest);
