/* shell.h - the shell game: two neighbours on a path trade places.
 *
 * Each first joins the other's neighbours, and leaves its own only when both are done. The edge
 * between the two stays, and what they say keeps its place among events, so whichever has an event
 * first, one of them has it while it is still joined to each neighbour. */
#pragma once

#include "tree/paths.h"

/* SWAP to ABORT. */
void omq_tree_shell_receive(struct omq_tree *t, struct omq_tree_peer *from,
                            const struct omq_tree_frame *frame);
/* Closes each path that had the link as an edge, and rolls back each swap that needed it. */
void omq_tree_shell_lost(struct omq_tree *t, const struct omq_tree_peer *peer);
void omq_tree_shell_housekeeping(struct omq_tree *t);
