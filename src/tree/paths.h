/* paths.h - the way from a tree's root, the decoy, to its subscriber.
 *
 * A path is the subscriber's walk and the cover nodes that its nodes recruited: a small tree with
 * no direction, on which every node gets every event. No node knows on which side the subscriber
 * is, so the loss of any edge closes the whole path, and the subscriber walks again. */
#pragma once

#include "crypto/table.h"
#include "tree/links.h"

#define OMQ_TREE_MAX_PATHS 8192          /* of others */
#define OMQ_TREE_MAX_PATHS_PER_LINK 2048 /* that one neighbour brought */

/* The subscriber's end of a path. It outlives each path, and schedules the next walk. */
struct omq_tree_subscriber {
    struct omq_tree_path *path; /* or NULL */
    omq_time walk_at;           /* of the last walk; while there is no path, of the next */
    unsigned failures;          /* paths in a row that closed early */
};

/* A path's state in the shell game (shell.h). Any stage but IDLE locks the path at this node. */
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

/* A path, as one of its nodes knows it. */
struct omq_tree_path {
    uint8_t id[OMQ_ID_LEN];
    uint8_t subject[OMQ_ID_LEN]; /* of keyed choices, so that a rebuilt path goes the same way */
    struct omq_buf query;        /* known on the walk only */
    omq_tree_peers edges;
    omq_tree_peers invited; /* edges that may yet refuse */
    omq_tree_peers tried;
    omq_tree_peers ahead;            /* the edge by which the walk went on, if any */
    struct omq_tree_peer *inviter;   /* whose per-link limit the path counts against */
    struct omq_tree_flood *flood;    /* at the decoy */
    struct omq_tree_subscriber *sub; /* at the subscriber */
    struct omq_tree_swap swap;
    UT_hash_handle hh;
};

struct omq_tree_paths {
    struct omq_tree_path *table;
    size_t per_inviter[OMQ_TREE_MAX_LINKS];
};

struct omq_tree_path *omq_tree_paths_find(const struct omq_tree *t,
                                          const uint8_t id[static OMQ_ID_LEN]);
bool omq_tree_paths_use(const struct omq_tree *t, const struct omq_tree_peer *peer);
/* A frame about a path. */
struct omq_tree_frame omq_tree_path_frame(enum omq_tree_frame_type type,
                                          const uint8_t id[static OMQ_ID_LEN]);

/* Starts a walk from here and sets `sub->path`, unless it must wait for a neighbour. */
void omq_tree_paths_start(struct omq_tree *t, struct omq_tree_subscriber *sub,
                          struct omq_bytes query);
/* Closes the path everywhere, and frees it. No CLOSE goes to `told`, which may be NULL. */
void omq_tree_paths_close(struct omq_tree *t, struct omq_tree_path *path,
                          const struct omq_tree_peer *told);

/* WALK, COVER, REFUSE and CLOSE. */
void omq_tree_paths_receive(struct omq_tree *t, struct omq_tree_peer *from,
                            const struct omq_tree_frame *frame);
/* Forgets a lost link. If it was an edge, closes the path and returns false. */
bool omq_tree_path_survives(struct omq_tree *t, struct omq_tree_path *path,
                            const struct omq_tree_peer *lost);
void omq_tree_paths_free(struct omq_tree *t);
