/* tap.h - shows a test network's recorder the events that pass between a broker and its network. */
#ifndef OMQ_PROXY_NETWORK_TAP_H
#define OMQ_PROXY_NETWORK_TAP_H

#include "event/network.h"
#include "mixnet/trace/observation.h"

struct omq_tap {
    struct omq_observer observer;
    struct omq_network_listener broker;
    omq_time woken; /* since when the outbox has had something new, or 0: the time of publishing */
};

/* A listener that passes everything on to the broker's. */
struct omq_network_listener omq_tap_listener(struct omq_tap *tap);

#endif
