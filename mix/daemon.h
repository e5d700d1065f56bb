/* daemon.h - the running process: one event loop and one transport, under one node or five. */
#pragma once

#include "mix/config.h"

#define OMQ_DAEMON_LOCK_FILE "lock"

/* Runs until SIGTERM or SIGINT, and then drains; a second signal ends it at once. SIGHUP reads the
 * source again. A host prints the network's address once an event can pass. */
OMQ_MUST_USE enum omq_err omq_daemon_run(const struct omq_config_source *source,
                                         struct omq_diag *diag);
