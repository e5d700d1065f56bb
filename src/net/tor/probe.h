/* probe.h - asks a SOCKS port whether a tor is behind it, for want of a control port.
 * The lookup is tor's own command RESOLVE, for a numeric address: tor answers that without
 * sending anything, and other proxies refuse it. */
#ifndef OMQ_NET_TOR_PROBE_H
#define OMQ_NET_TOR_PROBE_H

#include "net/endpoint.h"

struct event_base;
struct omq_probe;

/* `why` is NULL if a tor answered. The probe is freed already. */
typedef void omq_probed_fn(void *ctx, const struct omq_diag *why);

struct omq_probe *omq_probe(struct event_base *base, const struct omq_endpoint *socks,
                            omq_probed_fn *done, void *ctx);
void omq_probe_cancel(struct omq_probe *p); /* accepts NULL */

#endif
