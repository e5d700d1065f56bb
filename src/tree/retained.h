/* retained.h - retained values, which spread to every node. The highest (clock, event id) wins.
 *
 * A move (event/event.h) fills only an empty slot, and empties its source. While values wait to
 * move, the limits are doubled, since a new write cannot free the value that it outdates. */
#pragma once

#include "base/deque.h"
#include "crypto/table.h"
#include "event/value_index.h"
#include "tree/links.h"

#define OMQ_TREE_MAX_SLOTS 16384
#define OMQ_TREE_RETAINED_BYTES (64 * OMQ_MIB)

struct omq_tree_value {
    struct omq_tree_envelope envelope; /* empty if there is none */
    uint8_t ref[OMQ_ID_LEN];
    omq_time at;
};

struct omq_tree_slot {
    uint8_t id[OMQ_ID_LEN];
    struct omq_tree_value shared; /* what neighbours are told of */
    /* A newer one that this node published or subscribed to, for its apps alone. Neighbours must
     * not see that it had it early, so nothing that they are sent may depend on it. */
    struct omq_tree_value own;
    size_t place; /* in `all` */
    omq_tree_peers to_offer, to_send;
    UT_hash_handle hh;
};

struct omq_tree_retained {
    struct omq_tree_slot *slots;
    struct omq_deque all;          /* the same slots, each of which keeps its place here */
    struct omq_value_index *index; /* the same, by the tokens of either value */
    size_t shared, erased; /* slots with a shared value; and those in which it is an erasure */
    size_t shared_bytes, own_bytes;
    struct omq_tree_write *writes; /* the slots that this node wrote lately, oldest first */
    struct omq_deque queued[OMQ_TREE_MAX_LINKS]; /* for each link, the slots to offer or send */
    /* Links that are to be told when all is offered, and when all that they want is sent. */
    omq_tree_peers offering, sending;
    omq_tree_peers syncing; /* that have not yet been told that all is sent */
    bool synced;
    uint32_t oldest; /* values of earlier generations have been dropped */
};

/* Gives the envelope of a retained submission of our own its clock. If the policy stamps the event,
 * the envelope then points into `storage`. */
void omq_tree_retained_set_clock(struct omq_tree *t, struct omq_tree_envelope *envelope,
                                 struct omq_bytes submission, struct omq_buf *storage);
/* True for a resent write of our own that need not go: it spread, and was written over, before the
 * rotation. */
bool omq_tree_retained_is_outdated(struct omq_tree *t, const struct omq_event *event,
                                   struct omq_bytes submission);
/* If the event is a move whose slot is taken, by it or by a later write, empties its source and
 * returns true. */
bool omq_tree_retained_finish_move(struct omq_tree *t, const struct omq_event *event);
/* True for a move that is not its slot's value, and so must reach no app. */
bool omq_tree_retained_is_void_move(const struct omq_tree *t, const struct omq_event *event);
/* Makes the event its slot's shared value, offers it to every neighbour but `from`, which may be
 * NULL, and returns it. NULL if the event is not retained, is not the newest or does not fit. */
const struct omq_tree_value *omq_tree_retained_spread(struct omq_tree *t,
                                                      const struct omq_tree_envelope *envelope,
                                                      const struct omq_tree_peer *from);
/* Under the same conditions, makes the event its slot's own value, and tells no neighbour. */
void omq_tree_retained_note(struct omq_tree *t, const struct omq_tree_envelope *envelope);
/* The newest value known, or NULL if the slot is empty. */
const struct omq_tree_value *omq_tree_slot_value(const struct omq_tree_slot *slot);
/* The next such value that a lookup matches, or NULL. `passed` starts at 0, and keeps its place.
 * During a rotation it may be an erasure, which may hide a value that has not moved yet. */
const struct omq_tree_value *
omq_tree_retained_answer(const struct omq_tree *t, const struct omq_query *query, uint64_t *passed);

void omq_tree_retained_greet(struct omq_tree *t, const struct omq_tree_peer *peer);
/* OFFER, WANT and SYNC. */
void omq_tree_retained_receive(struct omq_tree *t, struct omq_tree_peer *from,
                               const struct omq_tree_frame *frame);
/* Sends the queued offers and values on links that have room. */
void omq_tree_retained_work(struct omq_tree *t);
void omq_tree_retained_lost(struct omq_tree *t, const struct omq_tree_peer *peer);
void omq_tree_retained_free(struct omq_tree *t);
