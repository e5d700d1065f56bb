/* transit.h - a packet on a simulated link, and what may be done to it there. */
#pragma once

#include "lab/sim/links.h"

enum omq_party_kind { OMQ_PARTY_GATEWAY, OMQ_PARTY_MIX, OMQ_PARTY_MATCHER };

struct omq_party {
    enum omq_party_kind kind;
    size_t index;
};
#define OMQ_GATEWAY(index) ((struct omq_party){OMQ_PARTY_GATEWAY, (index)})
#define OMQ_MIX(index) ((struct omq_party){OMQ_PARTY_MIX, (index)})
#define OMQ_MATCHER(index) ((struct omq_party){OMQ_PARTY_MATCHER, (index)})

struct omq_transit {
    struct omq_party from, to;
    bool reply;              /* on its way towards a gateway */
    struct omq_bytes packet; /* the body of a frame */
    uint8_t type;
    omq_time round; /* only as an attack is shown it */
};

/* All zeros lets the packet pass. */
struct omq_fate {
    bool drop;
    omq_time delay;           /* delays it alone, so that others overtake it */
    omq_time repeat;          /* if not 0, a copy arrives this long after it */
    struct omq_bytes replace; /* if not empty, it is copied, and travels in the body's place */
};
