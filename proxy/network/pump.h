/* pump.h - polls a core from the event loop, soon after anything has called it.
 * Polling waits for the loop, since the listener must not run inside the broker's own call. */
#ifndef OMQ_PROXY_NETWORK_PUMP_H
#define OMQ_PROXY_NETWORK_PUMP_H

#include "event/network.h"

struct event_base;
struct omq_pump;
struct omq_tap;

/* `poll` returns the core's next deadline, in UTC. */
struct omq_pump *omq_pump_new(struct event_base *base, struct omq_network core,
                              omq_time (*poll)(void *ctx), void *ctx);
void omq_pump_free(struct omq_pump *pump); /* accepts NULL */

/* Call along with any other call into the core. */
void omq_pump_stir(struct omq_pump *pump);
/* The core's network, with each call stirring the pump. */
struct omq_network omq_pump_network(struct omq_pump *pump);
/* Tells a tap, which must outlive the pump, of what the broker publishes and subscribes to. */
void omq_pump_tap(struct omq_pump *pump, struct omq_tap *tap);

#endif
