#include "net/prometheus.h"

const json_t *omq_metric_field(const struct omq_metric *metric, const json_t *status) {
    return json_object_get(metric->group ? json_object_get(status, metric->group) : status,
                           metric->key);
}

void omq_metric_describe(struct omq_buf *out, const char *program,
                         const struct omq_metric *metric) {
    omq_buf_printf(out, "# HELP %s_%s %s.\n", program, metric->name, metric->help);
    omq_buf_printf(out, "# TYPE %s_%s %s\n", program, metric->name, metric->type);
}

void omq_metric_sample(struct omq_buf *out, const char *program, const struct omq_metric *metric,
                       const char *label, const char *value, const json_t *status) {
    const json_t *field = omq_metric_field(metric, status);
    json_int_t exact = json_is_true(field) ? 1 : json_integer_value(field);
    omq_buf_printf(out, "%s_%s", program, metric->name);
    if (label)
        omq_buf_printf(out, "{%s=\"%s\"}", label, value);
    omq_buf_printf(out, " %" JSON_INTEGER_FORMAT "\n", exact - exact % metric->step);
}
