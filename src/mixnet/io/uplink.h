/* uplink.h - the dialling end of a mix-mode link: keeps one link to one node.
 * It dials whenever the transport is up, again with back-off after a failure, and pings at a fixed
 * interval. Any callback may free the uplink. */
#pragma once

#include "directory/directory.h"
#include "net/transport.h"

/* Only `packet` is required. */
struct omq_uplink_handler {
    void *ctx;
    void (*packet)(void *ctx, struct omq_bytes packet);
    /* The node said welcome. `link` is this link's fresh id, which only a gateway sends. */
    void (*up)(void *ctx, const uint8_t link[static OMQ_ID_LEN]);
    /* The link closed, or an attempt failed; with `no_room`, because the node turned us away. */
    void (*down)(void *ctx, bool no_room);
    /* The node's clock read `theirs` between `asked`, on our clock as it is set now, and now. */
    void (*clock)(void *ctx, omq_time asked, omq_time theirs);
};

struct omq_uplink;

/* `seed` is a node's identity, or NULL for a gateway. Copies what it needs of its arguments. */
struct omq_uplink *omq_uplink_new(struct omq_transport *t, const uint8_t *seed,
                                  const struct omq_node *to,
                                  const struct omq_uplink_handler *handler);
void omq_uplink_free(struct omq_uplink *u); /* accepts NULL */

/* Whether it was made for this node at this address. */
bool omq_uplink_leads_to(const struct omq_uplink *u, const struct omq_node *node);
/* False if the packet was dropped, because the link is down or its queue is full. */
bool omq_uplink_send(struct omq_uplink *u, struct omq_bytes packet);
/* How many gateways the node says it has at most, or 0 if that is not known. */
uint64_t omq_uplink_crowd(const struct omq_uplink *u);
/* Why the link is down, or NULL while it is up. */
const struct omq_diag *omq_uplink_problem(const struct omq_uplink *u);
