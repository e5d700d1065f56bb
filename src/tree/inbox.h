/* inbox.h - events for this node's own subscriptions: each once, and each topic in order. */
#pragma once

#include "base/deque.h"
#include "tree/node.h"

#define OMQ_TREE_INBOX_BYTES (64 * OMQ_MIB)

struct omq_tree_inbox {
    struct omq_tree_seen *seen;
    /* Events that wait for an earlier one, by their own ref and by that one's. */
    struct omq_tree_held *waiting, *successors;
    struct omq_deque ready;
    size_t bytes;
    bool paused;
    bool gap; /* the listener has yet to be told */
};

void omq_tree_inbox_add(struct omq_tree *t, const struct omq_tree_envelope *envelope,
                        const uint8_t ref[static OMQ_ID_LEN]);
/* An event of our own, which the broker's apps already have. */
void omq_tree_inbox_ignore(struct omq_tree *t, const uint8_t ref[static OMQ_ID_LEN]);
bool omq_tree_inbox_is_waiting(const struct omq_tree *t, const uint8_t ref[static OMQ_ID_LEN]);
/* Adds every event in the window, even those that came before, unless they are our own. */
void omq_tree_inbox_replay(struct omq_tree *t);

/* Calls the listener with what is ready. */
void omq_tree_inbox_work(struct omq_tree *t);
void omq_tree_inbox_housekeeping(struct omq_tree *t);
void omq_tree_inbox_free(struct omq_tree *t);
