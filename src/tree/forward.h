/* forward.h - an event's way: along its walk, up the trees that it matches, and over their paths.
 *
 * Only the node where the walk ends matches the event. Each copy then lists the trees and paths
 * that it travels for, so those that share a link share a copy. */
#ifndef OMQ_TREE_FORWARD_H
#define OMQ_TREE_FORWARD_H

#include "tree/links.h"

struct omq_tree_forward {
    struct omq_buf targets[OMQ_TREE_MAX_LINKS]; /* of the copy being made for each link */
    omq_tree_peers listed;
    bool reroute, backfill;
};

/* There may be a way for stranded events; there is a new tree, which the window may match.
 * Both take effect at the next omq_tree_forward_catch_up, which comes before any newer event. */
void omq_tree_forward_reroute(struct omq_tree *t);
void omq_tree_forward_backfill(struct omq_tree *t);
void omq_tree_forward_catch_up(struct omq_tree *t);

/* HAND and COPY. */
enum omq_err omq_tree_forward_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                      const struct omq_tree_frame *frame);
void omq_tree_forward_free(struct omq_tree *t);

#endif
