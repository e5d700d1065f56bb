/* forward.h - an event's way: along its walk, up the trees that it matches, and over their paths.
 *
 * Only the node where the walk ends matches the event. Each copy then lists the trees and paths
 * that it travels for, so those that share a link share a copy. */
#pragma once

#include "tree/links.h"

struct omq_tree_forward {
    struct omq_buf targets[OMQ_TREE_MAX_LINKS]; /* of the copy being made for each link */
    omq_tree_peers listed;
};

/* Acts on the window's `reroute` and `backfill`. It runs before any newer event, to keep order. */
void omq_tree_forward_catch_up(struct omq_tree *t);

/* HAND, COPY and VALUE. */
void omq_tree_forward_receive(struct omq_tree *t, struct omq_tree_peer *from,
                              const struct omq_tree_frame *frame);
void omq_tree_forward_free(struct omq_tree *t);
