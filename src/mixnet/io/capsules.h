/* capsules.h - makes a busy gateway's key exchanges ahead of need, on worker threads.
 * A capsule depends only on the hop's public key, so the carrier stays synchronous: it takes one
 * from stock if there is one, and otherwise makes its own. An idle gateway starts no thread. */
#ifndef OMQ_MIXNET_IO_CAPSULES_H
#define OMQ_MIXNET_IO_CAPSULES_H

#include "crypto/suite.h"

struct event_base;
struct omq_capsules;

struct omq_capsules *omq_capsules_new(struct event_base *base);
void omq_capsules_free(struct omq_capsules *c); /* wipes; accepts NULL */

/* The standard suite and the system's generator, drawing on the stock. Use them only together,
 * and on the event loop. */
const struct omq_suite *omq_capsules_suite(struct omq_capsules *c);
struct omq_rng omq_capsules_rng(struct omq_capsules *c);
/* How many capsules have come from the workers. */
uint64_t omq_capsules_used(const struct omq_capsules *c);

#endif
