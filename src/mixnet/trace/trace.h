/* trace.h - the file in which one party of a test network records its observations.
 *
 *   trace    = "omq-trace" | version:u8 | record*
 *   record   = 0:u8 | the network's parameters, as in the directory
 *            | kind:u8 | time:u64 | place:u8 | reply:u8 | size:u32
 *              | mark:u64 | name:u64 | value:u64
 *
 * Version 1 has the same layout, but its packets name no round. The reader works that out.
 * Version 2 has no observations of reading.
 */
#pragma once

#include "mixnet/trace/observation.h"

#define OMQ_TRACE_VERSION 3
#define OMQ_TRACE_FILE "trace"
#define OMQ_TRACE_MAX_FILE (256 * OMQ_MIB)

void omq_trace_write_head(struct omq_buf *out);
void omq_trace_write_params(struct omq_buf *out, const struct omq_params *params);
void omq_trace_write_observation(struct omq_buf *out, const struct omq_observation *observation);

/* Shows the observer each observation, with `gateway` 0, and sets *params from each such record. A
 * last observation that is cut short is left out, since its writer may be running still. */
OMQ_MUST_USE enum omq_err omq_trace_read(struct omq_bytes trace, struct omq_observer observer,
                                         struct omq_params *params);
