/* format.h - what the NATS store keeps.
 *
 *   batch = version:u8 (1) | record *                      a retained value, or a stream message
 *         | version:u8 (2) | unread:u64 | record *         a stream message from a matcher
 *   record = position:u64 | time:u64 | space[16] | length:u32 | event
 *   mark  = version:u8 | log:u64 | trimmed:u64 | sequence:u64 | position:u64
 *
 * A matcher appends records with position 0, which means "the next". So matchers never wait for
 * each other, and all that read from the same mark count the same positions. `unread` is the
 * first message that the writer had not read: if the batch lands before that, the stream has lost
 * its end. */
#pragma once

#include "base/buf.h"
#include "mixnet/matcher/store.h"

/* Where reading the stream starts. */
struct omq_nats_mark {
    uint64_t log;
    uint64_t trimmed;
    uint64_t sequence; /* of the first message to read */
    uint64_t position; /* of the last record before that message */
};

void omq_nats_batch_add(struct omq_buf *batch, const struct omq_stored_record *record);
/* Appends a batch as a matcher sends it. */
void omq_nats_batch_stamp(struct omq_buf *out, struct omq_bytes batch, uint64_t unread);
/* Its `unread`, or 0. */
uint64_t omq_nats_batch_unread(struct omq_bytes batch);
/* Calls `each`, unless it is NULL, for every record. `*position` is that of the last record, before
 * and after. */
OMQ_MUST_USE enum omq_err omq_nats_batch_read(struct omq_bytes batch, uint64_t *position,
                                              void (*each)(void *ctx,
                                                           const struct omq_stored_record *record),
                                              void *ctx, struct omq_diag *diag);

void omq_nats_mark_write(struct omq_buf *out, const struct omq_nats_mark *mark);
OMQ_MUST_USE enum omq_err omq_nats_mark_read(struct omq_nats_mark *out, struct omq_bytes bytes,
                                             struct omq_diag *diag);
