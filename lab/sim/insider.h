/* insider.h - what whoever runs some of a simulated cascade's nodes can do besides following the
 * protocol. */
#pragma once

#include "lab/sim/transit.h"
#include "mixnet/mix/reads/order.h"
#include "mixnet/pages/store.h"

struct omq_insider {
    void *ctx;
    const struct omq_suite *suite;
    /* Sends a frame as the node that it is from, on that node's link. No hook is shown it. */
    void (*send)(void *ctx, const struct omq_transit *transit);
    /* Mix 3's key for an order, until the next call, or NULL; and its disk. */
    const struct omq_read_key *(*session)(void *ctx, const struct omq_order *order);
    struct omq_page_store pages;
    const uint8_t *seed; /* of the matcher's identity */
};
