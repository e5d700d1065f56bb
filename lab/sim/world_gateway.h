/* world_gateway.h - the network side of a simulated gateway: one link, and a mix client for each
 * space. */
#pragma once

#include "lab/sim/world_node.h"

/* What a gateway keeps of one space. */
struct omq_world_disk {
    struct omq_world_gateway *gateway;
    uint8_t space[OMQ_ID_LEN];
    struct omq_buf lineage;
    struct omq_page_store pages; /* zeroed until it is needed */
};

struct omq_world_gateway {
    struct omq_world_process process;
    struct omq_mix_link *link;
    struct omq_mix_client *client; /* NULL while stopped */
    struct omq_world_node *entry;  /* the mix that it has, or is making, a link to */
    struct omq_deque others;       /* the clients of further spaces */
    uint64_t serial;               /* of that connection, as the link counts them */
    bool linked, offline, asleep;
    struct omq_world_link connection;
    /* What a gateway keeps on its disk. */
    uint8_t entry_id[OMQ_ID_LEN];
    struct omq_deque disks;
};

/* The gateway is stopped. */
void omq_world_gateway_init(struct omq_world_gateway *g, struct omq_world *w, size_t index);
void omq_world_gateway_free(struct omq_world_gateway *g);
void omq_world_gateway_stop(struct omq_world_gateway *g);
