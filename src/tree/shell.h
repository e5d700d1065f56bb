/* shell.h - the shell game: two neighbours on a path trade places.
 *
 * Each first joins the other's neighbours, and leaves its own only when both are done. The edge
 * between the two stays, and what they say keeps its place among events, so whichever has an event
 * first, one of them has it while it is still joined to each neighbour. */
#ifndef OMQ_TREE_SHELL_H
#define OMQ_TREE_SHELL_H

#include "tree/links.h"

struct omq_tree_path;

/* Anything but IDLE locks the path at this node. */
enum omq_tree_swap_stage {
    OMQ_SWAP_IDLE,
    OMQ_SWAP_OFFERED,
    OMQ_SWAP_LEADING,   /* the two that trade, while they join their new neighbours */
    OMQ_SWAP_FOLLOWING, /* the leader decides, once the follower is... */
    OMQ_SWAP_READY,
    OMQ_SWAP_REPOINTING, /* a neighbour of one of them */
};

struct omq_tree_swap {
    enum omq_tree_swap_stage stage;
    uint32_t version;
    struct omq_tree_peer *partner; /* for a neighbour, the node that it will lose */
    omq_tree_peers asked;          /* to join, and yet to answer */
    omq_tree_peers joined;         /* edges that go again if the swap fails */
    bool partner_ready;
    omq_time due; /* of the next offer, or the time-out */
};

/* SWAP to ABORT. */
enum omq_err omq_tree_shell_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                    const struct omq_tree_frame *frame);
/* A link that is not an edge of the path was lost. */
void omq_tree_shell_lost(struct omq_tree *t, struct omq_tree_path *path,
                         const struct omq_tree_peer *peer);
void omq_tree_shell_housekeeping(struct omq_tree *t);

#endif
