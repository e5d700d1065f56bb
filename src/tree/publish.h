/* publish.h - a node's own events, from the outbox until a neighbour has them. */
#pragma once

#include "tree/links.h"

struct omq_tree_publisher {
    bool outbox_empty; /* while it is, no fallback guard is chosen */
    struct omq_tree_topic_tail *tails;
};

/* Takes from the outbox what the first hop has room for, and reports what is committed. */
void omq_tree_publish_work(struct omq_tree *t);
void omq_tree_publish_free(struct omq_tree *t);
