/* metrics.h - a few figures of the status report, for Prometheus.
 * They are taken once a minute and rounded down, so that whoever reads them cannot time a packet
 * or see one link come or go. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

struct event_base;

/* Returns an array of the nodes' status objects, which the caller releases. */
typedef json_t *omq_metrics_fn(void *ctx);

struct omq_metrics;

OMQ_MUST_USE enum omq_err omq_metrics_new(struct omq_metrics **out, struct event_base *base,
                                          const char *listen, omq_metrics_fn *collect, void *ctx,
                                          struct omq_diag *diag);
void omq_metrics_free(struct omq_metrics *metrics); /* accepts NULL */
