/* metrics.h - the gateway's health for Prometheus.
 * Monitoring systems keep what they scrape and show it to many, so nothing here tells when or how
 * much the apps publish and receive: there are no traffic counters, and small queues read as 0. */
#pragma once

#include <jansson.h>

#include "base/buf.h"

/* Appends the text format, from a status (status.h). */
void omq_gateway_metrics(struct omq_buf *out, const json_t *status);
