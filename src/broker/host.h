/* host.h - all that a broker needs of the outside: clocks, a timer, a log and a database.
 *
 * Memory holds the broker's whole state, within the configured limits. The database mirrors the
 * part that must outlive the process, and is read only at the start. */
#pragma once

#include "base/db.h"
#include "base/log.h"
#include "base/time.h"

/* How far the writes have got. All zeros describes a database that is durable at once. */
struct omq_disk_status {
    uint64_t queued, done;          /* the last ticket given out, and the last that is durable */
    size_t backlog;                 /* bytes that are not durable yet */
    const struct omq_diag *trouble; /* why writes fail, or NULL */
};

struct omq_broker_host {
    void *ctx;
    omq_time (*utc)(void *ctx);
    omq_time (*monotonic)(void *ctx); /* never steps, and stops while the machine sleeps */
    omq_time (*elapsed)(void *ctx);   /* never steps, and runs on while it sleeps */
    /* Asks for one call of omq_broker_work, in place of any earlier request. The deadline is by
     * `monotonic`; 0 means as soon as the running callback has returned, and OMQ_NEVER cancels. */
    void (*wake_at)(void *ctx, omq_time deadline);
    void (*log)(enum omq_log_level level, const char *format, ...) OMQ_PRINTF(2, 3);
    /* Runs a query as omq_db_run does. Called only from omq_broker_open. */
    enum omq_err (*read)(void *ctx, const char *sql, omq_db_row_fn *each, void *each_ctx,
                         struct omq_diag *diag);
    /* Queues a statement, and returns its ticket. All that one callback writes must commit as a
     * whole: that keeps an acknowledgement, a queue and the cursor in step across a crash. */
    uint64_t (*write)(void *ctx, const char *sql, const struct omq_db_value *args);
    struct omq_disk_status (*disk)(void *ctx);
};
