#include "proxy/gateway/metrics.h"

#include "net/prometheus.h"

static const struct omq_metric of_gateway[] = {
    {"running", "gauge", NULL, "running", 1, "1 if the gateway runs"},
    {"transport_up", "gauge", "transport", "up", 1, "1 if Tor is up, or is not used"},
    {"hides_address", "gauge", "transport", "hides_address", 1, "0 under the tcp transport"},
};

static const struct omq_metric of_space[] = {
    {"ready", "gauge", NULL, "ready", 1, "1 if an event can pass"},
    {"outbox_full", "gauge", NULL, "outbox_full", 1, "1 while publishers are held back"},
    {"outbox_bytes", "gauge", "outbox", "bytes", 4 * OMQ_MIB, "Unsent events, in steps of 4 MiB"},
    {"queued_bytes", "gauge", "queued", "bytes", 4 * OMQ_MIB, "Waiting for apps, likewise"},
    {"lag", "gauge", "network", "lag", 1000, "Log positions behind, in steps of 1000"},
    {"gaps_total", "counter", NULL, "gaps", 1, "Times that events may have been lost"},
    {"lost_packets_total", "counter", "network", "lost", 100, "Unanswered, in steps of 100"},
    {"late_packets_total", "counter", "network", "late", 100, "Past their batch, likewise"},
    {"too_late", "gauge", "network", "too_late", 1, "1 while every packet misses its round"},
    {"clock_wrong", "gauge", "network", "clock_wrong", 1, "1 while a wrong clock holds events"},
};

void omq_gateway_metrics(struct omq_buf *out, const json_t *status) {
    for (const struct omq_metric *m = of_gateway; m < of_gateway + OMQ_COUNT(of_gateway); m++) {
        omq_metric_describe(out, "onionmq", m);
        omq_metric_sample(out, "onionmq", m, NULL, NULL, status);
    }
    for (const struct omq_metric *m = of_space; m < of_space + OMQ_COUNT(of_space); m++) {
        const char *alias;
        json_t *space;
        omq_metric_describe(out, "onionmq", m);
        json_object_foreach(json_object_get(status, "spaces"), alias, space) {
            omq_metric_sample(out, "onionmq", m, "space", alias, space);
        }
    }
}
