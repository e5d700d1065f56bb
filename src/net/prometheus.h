/* prometheus.h - fields of a status report, rounded down, in Prometheus's text format. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

struct omq_metric {
    const char *name, *type;
    const char *group, *key; /* where a status has it; `group` may be NULL */
    json_int_t step;         /* it is rounded down to a multiple of this */
    const char *help;
};

/* The field, or NULL if this status has none. */
const json_t *omq_metric_field(const struct omq_metric *metric, const json_t *status);
/* Appends the lines that go before a metric's samples. Its full name starts with `program`. */
void omq_metric_describe(struct omq_buf *out, const char *program, const struct omq_metric *metric);
/* Appends a sample, 0 if the field is missing. `label` may be NULL; `value` must need no escape. */
void omq_metric_sample(struct omq_buf *out, const char *program, const struct omq_metric *metric,
                       const char *label, const char *value, const json_t *status);
