/* nats.h - a log and retained values that any number of matchers share, in NATS JetStream.
 * In a build without libnats, both functions say so. */
#pragma once

#include "mixnet/matcher/store/backend.h"

OMQ_MUST_USE enum omq_err omq_nats_store_open(struct omq_store_backend *out,
                                              const struct omq_store_options *options,
                                              struct omq_diag *diag);

/* Copies the SQLite log in `dir` to the config's NATS cluster, which must have no log yet. The
 * log's id and positions stay, so cursors stay valid. It can be run again after a failure. */
OMQ_MUST_USE enum omq_err omq_nats_import(const struct omq_store_config *config, const char *dir,
                                          uint64_t *events, struct omq_diag *diag);
