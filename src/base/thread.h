/* thread.h - starting threads. */
#pragma once

#include <pthread.h>

#include "base/err.h"

/* How many cores this process may run on. */
size_t omq_thread_cores(void);

/* The thread blocks every signal. So signals reach the event loop, and a write past a file size
 * limit or to a closed socket fails like any other. */
OMQ_MUST_USE enum omq_err omq_thread_start(pthread_t *thread, void *(*run)(void *), void *arg,
                                           struct omq_diag *diag);
