/* delay.h - reads a socket as if a slow circuit lay before it, for tests over TCP.
 * What one read finds is held for a fixed delay and an exponential jitter, and then until all that
 * came before it has been handed on. The end of the stream waits likewise. */
#pragma once

#include "base/mem.h"
#include "base/time.h"

#define OMQ_DELAY_MAX_HELD (8 * OMQ_MIB) /* past it, the rest waits in the socket */

struct event_base;

struct omq_latency {
    omq_time delay;
    omq_time jitter; /* the mean */
};

/* No bytes mean that the stream has ended or failed. It must not free the delay. */
typedef void omq_arrived_fn(void *ctx, struct omq_bytes bytes);

struct omq_delay;

/* Borrows the socket. */
struct omq_delay *omq_delay_new(struct event_base *base, int fd, struct omq_latency latency,
                                omq_arrived_fn *arrived, void *ctx);
void omq_delay_free(struct omq_delay *d); /* accepts NULL */
