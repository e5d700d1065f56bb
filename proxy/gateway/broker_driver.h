/* broker_driver.h - hosts a broker on the event loop, the system's clocks and a SQLite file. */
#pragma once

#include "base/writer.h"
#include "broker/broker.h"

struct omq_broker_driver {
    struct omq_broker *broker;
    struct event *timer;
    struct omq_writer *writer;
    struct omq_db *reader; /* only while the broker loads */
};

/* Fills in the options' `host` and `lost`. Their `database` is a path in a directory that exists.
 * `d` must not move, and must be closed even after a failure. */
OMQ_MUST_USE enum omq_err omq_broker_driver_open(struct omq_broker_driver *d,
                                                 struct event_base *base,
                                                 struct omq_broker_options options,
                                                 struct omq_diag *diag);
/* Closes the broker, and waits for its writes. Accepts a zeroed struct, and leaves one. */
void omq_broker_driver_close(struct omq_broker_driver *d);
