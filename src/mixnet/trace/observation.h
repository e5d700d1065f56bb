/* observation.h - one thing that one party saw: the stuff of the lab's simulations and of a test
 * network's traces. An observation holds no key, topic or payload. */
#pragma once

#include "mixnet/packet/request.h"

enum omq_observation_kind {
    /* By a gateway. */
    OMQ_SAW_LINK_UP = 1,
    OMQ_SAW_LINK_DOWN,
    OMQ_SAW_DELIVERY, /* of the event `mark` */
    /* By anyone: the packet `mark`, of `size` bytes. At a mix, `name` is its mark once opened. */
    OMQ_SAW_SEND,
    OMQ_SAW_ARRIVAL,
    /* By a gateway, and by a matcher with `name` the upload or mailbox. */
    OMQ_SAW_EVENT,        /* the event `mark`, of `size` bytes, has the token `value` */
    OMQ_SAW_SUBSCRIPTION, /* to the prefix token `value` */
    /* By a matcher, with `name` likewise. */
    OMQ_SAW_REQUEST, /* in its last arrival; a fetch acknowledges the segments below `value` */
    OMQ_SAW_REPLY,   /* in the packet `mark`; `value` is one more than its segment, or 0 */
    OMQ_SAW_CLOSE,   /* only the lab's model brokers learn that a subscriber has gone */
};

#define OMQ_PLACE_GATEWAY 0 /* the mixes of the cascade are 1, 2 and 3 */
#define OMQ_PLACE_MATCHER (OMQ_CASCADE_LEN + 1)

/* Marks and names are the first eight bytes of a packet's KEM ciphertext, or of an id. */
struct omq_observation {
    omq_time time;
    enum omq_observation_kind kind;
    uint32_t place, gateway; /* who saw it */
    bool reply;              /* the packet is on its way towards a gateway */
    uint32_t size;
    uint64_t mark, name, value;
};

struct omq_observer {
    void *ctx;
    void (*see)(void *ctx, const struct omq_observation *observation);
};

uint64_t omq_packet_mark(const uint8_t header[static OMQ_SPHINX_HEADER_LEN]);

/* Each of these tells the observer what its last arguments show. `seen` gives the time and party.
 */
void omq_observer_packet(struct omq_observer observer, struct omq_observation seen,
                         struct omq_bytes packet);
void omq_observer_event(struct omq_observer observer, struct omq_observation seen,
                        struct omq_bytes event);
void omq_observer_delivery(struct omq_observer observer, struct omq_observation seen,
                           struct omq_bytes event);
void omq_observer_query(struct omq_observer observer, struct omq_observation seen,
                        struct omq_bytes query);
void omq_observer_request(struct omq_observer observer, struct omq_observation seen,
                          const struct omq_request *request);
void omq_observer_reply(struct omq_observer observer, struct omq_observation seen,
                        const struct omq_request *request, const struct omq_reply *reply,
                        size_t len);
