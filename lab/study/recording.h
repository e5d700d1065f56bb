/* recording.h - the traces of a test network, merged, and attacks on them. */
#pragma once

#include "lab/study/scenario.h"
#include "mixnet/trace/observation.h"

#define OMQ_RECORDING_MAX_BYTES (1200 * OMQ_MIB) /* of traces: some 32 million observations */

/* A zeroed struct is empty. Free it even after a failure. */
struct omq_recording {
    struct omq_params params;
    size_t gateways;
    struct omq_buf observations; /* struct omq_observation; by time, once finished */
};

/* Adds one party's trace. Gateways are numbered as they are added. */
OMQ_MUST_USE enum omq_err omq_recording_add(struct omq_recording *r, struct omq_bytes trace,
                                            const char *name, struct omq_diag *diag);
/* Sorts the observations, and checks that every place in the cascade was traced. */
OMQ_MUST_USE enum omq_err omq_recording_finish(struct omq_recording *r, struct omq_diag *diag);
/* Both, for the directory of `onionmq-testnet up --trace`. */
OMQ_MUST_USE enum omq_err omq_recording_load(struct omq_recording *r, const char *dir,
                                             struct omq_diag *diag);
void omq_recording_free(struct omq_recording *r);

/* Appends assignments, one a line, that make a scenario like the recording: its gateways and
 * parameters, and links and a workload fitted to it. */
void omq_recording_describe(const struct omq_recording *r, struct omq_buf *out);

/* Runs the scenario's attack. A trial is one topic in one stretch of `duration`, or one event. */
OMQ_MUST_USE enum omq_err omq_recording_attack(const struct omq_recording *r,
                                               const struct omq_scenario *scenario,
                                               struct omq_summary *out, struct omq_diag *diag);
