/* publish.h - a node's own events, from the outbox until a neighbour has them. */
#ifndef OMQ_CORE_TREE_PUBLISH_H
#define OMQ_CORE_TREE_PUBLISH_H

#include "base/deque.h"
#include "core/tree/links.h"

struct omq_tree_publisher {
    bool outbox_empty;
    struct omq_deque pending; /* taken from the outbox and not committed, oldest first */
    size_t pending_bytes;
    size_t handed;            /* how many of them went to `to` */
    size_t taken;             /* and how many of those it has confirmed */
    struct omq_tree_peer *to; /* or NULL */
    struct omq_tree_topic_tail *tails;
};

/* Takes from the outbox what the first hop has room for, and reports what is committed. */
void omq_tree_publish_work(struct omq_tree *t);
/* TAKEN. */
enum omq_err omq_tree_publish_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                      const struct omq_tree_frame *frame);
void omq_tree_publish_lost(struct omq_tree *t, const struct omq_tree_peer *peer);
void omq_tree_publish_free(struct omq_tree *t);

#endif
