#include "proxy/gateway/metrics.h"

struct metric {
    const char *name, *type;
    const char *group, *key; /* where the status has it */
    json_int_t step;         /* it is rounded down to a multiple of this */
    const char *help;
};

static const struct metric of_gateway[] = {
    {"running", "gauge", NULL, "running", 1, "1 if the gateway runs"},
    {"transport_up", "gauge", "transport", "up", 1, "1 if Tor is up, or is not used"},
    {"hides_address", "gauge", "transport", "hides_address", 1, "0 under the tcp transport"},
};

static const struct metric of_space[] = {
    {"ready", "gauge", NULL, "ready", 1, "1 if an event can pass"},
    {"outbox_full", "gauge", NULL, "outbox_full", 1, "1 while publishers are held back"},
    {"outbox_bytes", "gauge", "outbox", "bytes", 4 * OMQ_MIB, "Unsent events, in steps of 4 MiB"},
    {"queued_bytes", "gauge", "queued", "bytes", 4 * OMQ_MIB, "Waiting for apps, likewise"},
    {"lag", "gauge", "network", "lag", 1000, "Log positions behind, in steps of 1000"},
    {"gaps_total", "counter", NULL, "gaps", 1, "Times that events may have been lost"},
    {"lost_packets_total", "counter", "network", "lost", 100, "Unanswered, in steps of 100"},
    {"late_packets_total", "counter", "network", "late", 100, "Past their batch, likewise"},
};

static void describe(struct omq_buf *out, const struct metric *m) {
    omq_buf_printf(out, "# HELP onionmq_%s %s.\n# TYPE onionmq_%s %s\n", m->name, m->help, m->name,
                   m->type);
}

static long long value_of(const struct metric *m, const json_t *owner) {
    const json_t *field =
        json_object_get(m->group ? json_object_get(owner, m->group) : owner, m->key);
    json_int_t value = json_is_true(field) ? 1 : json_integer_value(field);
    return value - value % m->step;
}

void omq_gateway_metrics(struct omq_buf *out, const json_t *status) {
    for (const struct metric *m = of_gateway; m < of_gateway + OMQ_COUNT(of_gateway); m++) {
        describe(out, m);
        omq_buf_printf(out, "onionmq_%s %lld\n", m->name, value_of(m, status));
    }
    for (const struct metric *m = of_space; m < of_space + OMQ_COUNT(of_space); m++) {
        const char *alias;
        json_t *space;
        describe(out, m);
        json_object_foreach(json_object_get(status, "spaces"), alias, space) {
            omq_buf_printf(out, "onionmq_%s{space=\"%s\"} %lld\n", m->name, alias,
                           value_of(m, space));
        }
    }
}
