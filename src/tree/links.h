/* links.h - a node's links: their queues, their pace and their limits. */
#pragma once

#include "base/bucket.h"
#include "tree/cells.h"
#include "tree/node.h"

#define OMQ_TREE_MAX_BACKLOG (16 * OMQ_MIB) /* on one link; past it, events are dropped */
#define OMQ_TREE_BEAT (5 * OMQ_SECOND)      /* under eager, the longest that a link is idle */

/* A set of links, one bit for each place in the table. */
typedef uint32_t omq_tree_peers;

enum omq_tree_peer_kind {
    OMQ_PEER_OVERLAY,
    OMQ_PEER_VISIT, /* a neighbour on trial, kept only if it joins what was apart */
    OMQ_PEER_SIDE,  /* carries only paths that the shell game moved onto it */
};

enum omq_tree_peer_state {
    OMQ_PEER_WANTED, /* the driver has yet to hear of it */
    OMQ_PEER_DIALLING,
    OMQ_PEER_GREETING,
    OMQ_PEER_OPEN,
    OMQ_PEER_PARTING, /* we said goodbye */
};

struct omq_tree_peer {
    uint64_t number;
    size_t place;
    enum omq_tree_peer_kind kind;
    enum omq_tree_peer_state state;
    struct omq_tree_address address; /* as it claims, unless we dialled */
    uint8_t identity[OMQ_ID_LEN];    /* set once it is open */
    bool dialled, blocked;
    bool stalled; /* a dial that the driver does not expect to come up soon */
    bool dead;    /* to be removed at the next poll */
    omq_time since, last_heard, last_sent;
    omq_time phase;      /* of its ticks: random, so that they say nothing of our clock */
    omq_time release_at; /* when to ask whether it is still needed */
    struct omq_bucket sent, heard, demanded;
    struct omq_tree_cells in, out;
};

struct omq_tree_links {
    struct omq_tree_peer *places[OMQ_TREE_MAX_LINKS];
    omq_tree_peers all;
    uint64_t last_number;
    omq_time linked_at; /* when the node last went from no neighbour to one */
    struct omq_buf cell;
};

static inline omq_tree_peers omq_tree_peer_bit(const struct omq_tree_peer *peer) {
    return peer ? (omq_tree_peers)1 << peer->place : 0;
}

/* Removes one link from a set and returns it, or NULL once the set is empty. */
struct omq_tree_peer *omq_tree_peers_next(const struct omq_tree *t, omq_tree_peers *set);
#define OMQ_EACH_PEER(t, peer, set)                                                                \
    for (omq_tree_peers peer##_rest = (set);                                                       \
         ((peer) = omq_tree_peers_next(t, &peer##_rest)) != NULL;)
size_t omq_tree_peers_count(omq_tree_peers set);
/* One at random, or NULL if the set is empty. */
struct omq_tree_peer *omq_tree_peers_pick(const struct omq_tree *t, omq_tree_peers set);

/* A link to dial, or with no address one that was accepted. NULL if the table is full. */
struct omq_tree_peer *omq_tree_links_add(struct omq_tree *t,
                                         const struct omq_tree_address *address);
void omq_tree_links_remove(struct omq_tree *t, struct omq_tree_peer *peer);
/* These three skip dead links. */
struct omq_tree_peer *omq_tree_links_find(const struct omq_tree *t, uint64_t number);
struct omq_tree_peer *omq_tree_links_to(const struct omq_tree *t,
                                        const struct omq_tree_address *address);
omq_tree_peers omq_tree_links_open(const struct omq_tree *t, enum omq_tree_peer_kind kind);
/* The open links that carry floods: all but side links. */
omq_tree_peers omq_tree_links_neighbours(const struct omq_tree *t);

void omq_tree_links_send(struct omq_tree *t, struct omq_tree_peer *peer,
                         const struct omq_tree_frame *frame);
void omq_tree_links_send_all(struct omq_tree *t, omq_tree_peers set,
                             const struct omq_tree_frame *frame);
/* Whether work that can wait should be queued on the link now. */
bool omq_tree_links_has_room(const struct omq_tree *t, const struct omq_tree_peer *peer);

/* Charge a link for a cell, and for a frame that costs a signature check or lasting state.
 * False if it is over its allowance. */
bool omq_tree_links_charge_cell(struct omq_tree *t, struct omq_tree_peer *peer, size_t len);
bool omq_tree_links_charge_demand(struct omq_tree *t, struct omq_tree_peer *peer);

/* The time between cells on an idle link. */
omq_time omq_tree_beat(const struct omq_tree_settings *settings);
/* Yields a dial or a cell that is due. */
bool omq_tree_links_poll(struct omq_tree *t, struct omq_tree_action *action);
omq_time omq_tree_links_deadline(const struct omq_tree *t);
void omq_tree_links_free(struct omq_tree *t);
