/* floods.h - one spanning tree for each subscription, under a lease, and its repair. */
#pragma once

#include "crypto/table.h"
#include "event/index.h"
#include "tree/links.h"

#define OMQ_TREE_MAX_TREES 16384
#define OMQ_TREE_LEASE (5 * OMQ_MINUTE)

struct omq_tree_path;

/* A tree, as one node knows it. */
struct omq_tree_flood {
    uint8_t id[OMQ_ID_LEN]; /* the hash of `key` */
    uint8_t key[OMQ_SIGN_KEY_LEN], signature[OMQ_SIGNATURE_LEN];
    uint32_t sequence; /* only a higher one changes the parent, which rules out loops */
    uint32_t renewal;
    struct omq_buf query; /* empty once the tree has ended */
    struct omq_index_entry *entry;
    omq_time expires;
    struct omq_tree_peer *parent; /* NULL at the root, and while orphaned */

    uint32_t requests; /* the highest request for repair heard under this sequence number */
    omq_time ask_at, ask_gap;

    /* At the root only. */
    struct omq_tree_path *path;
    uint8_t seed[OMQ_SIGN_KEY_LEN];
    omq_time flooded_at;
    bool repair_due;

    UT_hash_handle hh;
};

struct omq_tree_floods {
    struct omq_tree_flood *table;
    struct omq_index *index;                /* its owners are struct omq_tree_flood */
    size_t roots;                           /* trees whose root is this node */
    size_t children_of[OMQ_TREE_MAX_LINKS]; /* in how many trees each link is our parent */
};

struct omq_tree_flood *omq_tree_floods_find(const struct omq_tree *t,
                                            const uint8_t id[static OMQ_ID_LEN]);
bool omq_tree_flood_is_orphan(const struct omq_tree_flood *flood);

/* Floods a fresh tree from here, whose events go on to `path`; and ends it. */
struct omq_tree_flood *omq_tree_floods_start(struct omq_tree *t, struct omq_bytes query,
                                             struct omq_tree_path *path);
void omq_tree_floods_end(struct omq_tree *t, struct omq_tree_flood *flood);

/* Tells a new neighbour of every tree. */
void omq_tree_floods_greet(struct omq_tree *t, struct omq_tree_peer *peer);
/* FLOOD and REPAIR. */
enum omq_err omq_tree_floods_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                     const struct omq_tree_frame *frame);
void omq_tree_floods_lost(struct omq_tree *t, const struct omq_tree_peer *peer);
void omq_tree_floods_housekeeping(struct omq_tree *t);
void omq_tree_floods_free(struct omq_tree *t);
