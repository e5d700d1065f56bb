/* world_node.h - the simulated onionmqd: a mix or a matcher. Like mix/relay, it only drives
 * src/mixnet, which has the admission, the routing checks and the rollover of keys. */
#pragma once

#include "lab/sim/world_process.h"
#include "mixnet/matcher/exits.h"
#include "mixnet/mix/mix.h"
#include "mixnet/mix/rollover.h"
#include "mixnet/mix/routing.h"

/* A gateway's link to its entry mix. */
struct omq_world_link {
    struct omq_world_process *gateway;
    struct omq_circuit up, down;
    void (*closed)(struct omq_world_process *gateway); /* by the mix, which has forgotten it */
};

struct omq_world_node {
    struct omq_world_process process;
    struct omq_circuit *circuits;   /* to each node */
    uint8_t seed[OMQ_SIGN_KEY_LEN]; /* of its identity */
    struct omq_seeded key_source;
    struct omq_rollover rollover; /* its keys and ceiling outlast a stop, as if on a disk */
    struct omq_key_ring ring;
    struct omq_page_store pages; /* which outlasts a stop too */
    /* While it runs, it has one of these. */
    struct omq_mix *mix;
    struct omq_matcher *matcher;
    struct omq_mix_routing routing;
    struct omq_exits exits;
    struct omq_world_link **links; /* by gateway; NULL where there is none */
    size_t link_count;
};

/* Call once the world has its directory. The node is stopped. */
void omq_world_node_init(struct omq_world_node *node, struct omq_world *w, struct omq_party party);
void omq_world_node_free(struct omq_world_node *node);
void omq_world_node_start(struct omq_world_node *node);
void omq_world_node_stop(struct omq_world_node *node);

/* Offers a link to a running mix, which borrows it until it is closed. False if there is no room.
 */
bool omq_world_node_accept_link(struct omq_world_node *node, struct omq_world_link *link,
                                struct omq_bytes hello, struct omq_buf *welcome);
void omq_world_node_close_link(struct omq_world_node *node, const struct omq_world_link *link);
