/* overlay.h - choosing neighbours: greetings, gossip, and healing after a loss. */
#pragma once

#include "tree/links.h"
#include "tree/members.h"

#define OMQ_TREE_MAX_SIDE_LINKS 8

struct omq_tree_overlay {
    struct omq_tree_address address; /* ours; empty until the driver knows it */
    omq_time next_gossip, next_visit;
};

/* NULL if the table of links is full. */
struct omq_tree_peer *omq_tree_overlay_dial(struct omq_tree *t,
                                            const struct omq_tree_address *address,
                                            enum omq_tree_peer_kind kind);
/* The link to a member, dialling a side link if there is none. NULL if there is no room. */
struct omq_tree_peer *omq_tree_overlay_reach(struct omq_tree *t,
                                             const struct omq_tree_address *address);

/* HELLO, MEMBERS, RELEASE and BYE. */
enum omq_err omq_tree_overlay_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                      const struct omq_tree_frame *frame);
void omq_tree_overlay_lost(struct omq_tree *t, const struct omq_tree_peer *peer);
void omq_tree_overlay_housekeeping(struct omq_tree *t);
