/* pool.h - worker threads for public-key work, while I/O stays on the event loop.
 * Every function is for the loop's thread. Jobs come back in the order in which they went in. */
#pragma once

#include <stddef.h>

#include "base/err.h"

#define OMQ_POOL_MAX_WORKERS 64

struct event_base;

struct omq_pool_handler {
    void *ctx;
    /* On a worker thread, numbered from 0. It may touch only the job and that worker's own state.
     */
    void (*work)(void *ctx, size_t worker, void *job);
    /* On the event loop. It may submit, but not free the pool. */
    void (*done)(void *ctx, void *job);
};

struct omq_pool;

/* Starts from 1 to OMQ_POOL_MAX_WORKERS threads. Fails if the system refuses one. */
OMQ_MUST_USE enum omq_err omq_pool_new(struct omq_pool **out, struct event_base *base,
                                       size_t workers, const struct omq_pool_handler *handler,
                                       struct omq_diag *diag);
/* Finishes the jobs that are left, calling `done` for each. Accepts NULL. */
void omq_pool_free(struct omq_pool *pool);

/* The caller bounds how much is waiting. Waking a thread costs microseconds, so make jobs large. */
void omq_pool_submit(struct omq_pool *pool, void *job);
/* Blocks until no worker has anything to do. Until the next submission, the workers' own state is
 * the caller's to change. */
void omq_pool_settle(struct omq_pool *pool);
