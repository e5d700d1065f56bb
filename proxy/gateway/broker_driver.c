#include "proxy/gateway/broker_driver.h"

#include <event2/event.h>

#include "base/clock.h"

static omq_time utc(void *ctx) {
    (void)ctx;
    return omq_clock_utc();
}

static omq_time monotonic(void *ctx) {
    (void)ctx;
    return omq_clock_monotonic();
}

static omq_time elapsed(void *ctx) {
    (void)ctx;
    return omq_clock_elapsed();
}

static void wake_at(void *ctx, omq_time deadline) {
    struct omq_broker_driver *d = ctx;
    if (deadline == 0) {
        event_active(d->timer, 0, 0);
    } else if (deadline == OMQ_NEVER) {
        evtimer_del(d->timer);
    } else {
        struct timeval wait = omq_clock_timeval(omq_time_since(deadline, omq_clock_monotonic()));
        evtimer_add(d->timer, &wait);
    }
}

static enum omq_err read_rows(void *ctx, const char *sql, omq_db_row_fn *each, void *each_ctx,
                              struct omq_diag *diag) {
    return omq_db_run(((struct omq_broker_driver *)ctx)->reader, sql, NULL, each, each_ctx, diag);
}

static uint64_t queue_write(void *ctx, const char *sql, const struct omq_db_value *args) {
    return omq_writer_put(((struct omq_broker_driver *)ctx)->writer, sql, args);
}

static struct omq_disk_status disk(void *ctx) {
    const struct omq_writer *w = ((struct omq_broker_driver *)ctx)->writer;
    return (struct omq_disk_status){omq_writer_queued(w), omq_writer_done(w), omq_writer_backlog(w),
                                    omq_writer_trouble(w)};
}

static void on_timer(evutil_socket_t fd, short what, void *ctx) {
    (void)fd, (void)what;
    omq_broker_work(((struct omq_broker_driver *)ctx)->broker);
}

static void on_committed(void *ctx, uint64_t ticket) {
    (void)ticket;
    omq_broker_durable(((struct omq_broker_driver *)ctx)->broker);
}

enum omq_err omq_broker_driver_open(struct omq_broker_driver *d, struct event_base *base,
                                    struct omq_broker_options options, struct omq_diag *diag) {
    *d = (struct omq_broker_driver){.timer = evtimer_new(base, on_timer, d)};
    OMQ_ASSERT(d->timer);
    options.host = (struct omq_broker_host){.ctx = d,
                                            .utc = utc,
                                            .monotonic = monotonic,
                                            .elapsed = elapsed,
                                            .wake_at = wake_at,
                                            .log = omq_log,
                                            .read = read_rows,
                                            .write = queue_write,
                                            .disk = disk};
    options.lost = omq_db_is_lost(options.database);
    enum omq_err err = omq_writer_open(&d->writer, base, options.database, &omq_broker_schema,
                                       on_committed, d, diag);
    if (!err)
        err = omq_db_open(&d->reader, options.database, &omq_broker_schema, diag);
    if (!err)
        err = omq_broker_open(&d->broker, &options, diag);
    omq_db_close(d->reader);
    d->reader = NULL;
    return err;
}

void omq_broker_driver_close(struct omq_broker_driver *d) {
    omq_broker_close(d->broker);
    omq_writer_close(d->writer);
    if (d->timer)
        event_free(d->timer);
    *d = (struct omq_broker_driver){0};
}
