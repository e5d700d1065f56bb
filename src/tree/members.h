/* members.h - the addresses that a node has heard of, and how each has answered. */
#pragma once

#include "base/rng.h"
#include "tree/frame.h"

#define OMQ_TREE_MAX_MEMBERS 256

struct omq_tree_member {
    struct omq_tree_address address;
    bool answered;  /* it has answered a dial of ours */
    bool close;     /* a neighbour, which is kept while it is away */
    bool temporary; /* dialled in the place of one that was away */
    bool identified;
    uint8_t identity[OMQ_ID_LEN];
    uint16_t missed;        /* dials in a row that failed while other members answered */
    omq_time awaited_until; /* until when our own walks wait for it */
    unsigned failures;
    omq_time retry_at;
};

/* A zeroed struct is empty. */
struct omq_tree_members {
    struct omq_tree_member list[OMQ_TREE_MAX_MEMBERS];
    size_t len;
};

/* Finds or adds a member. A full list evicts the member that is least likely to answer, so that
 * gossip cannot push out those that do. The result lasts until the next call. */
struct omq_tree_member *omq_tree_members_add(struct omq_tree_members *members,
                                             const struct omq_tree_address *address,
                                             struct omq_rng rng);
/* Puts off the next dial, for longer each time. */
void omq_tree_member_failed(struct omq_tree_member *member, omq_time now, struct omq_rng rng);
/* Appends up to `limit` addresses, as in a frame: the close ones, whose number it returns, those
 * that answer, those untried, then the rest. */
size_t omq_tree_members_write(const struct omq_tree_members *members, struct omq_buf *out,
                              size_t limit);
/* The close ones, with what a restart must not forget of them. */
void omq_tree_members_write_close(const struct omq_tree_members *members, struct omq_buf *out);
void omq_tree_members_read_close(struct omq_tree_members *members, struct omq_reader *r,
                                 struct omq_rng rng);
