/* service.h - the node as the broker sees it (event/network.h), and the answers to its lookups. */
#pragma once

#include "base/deque.h"
#include "tree/node.h"

struct omq_tree_service {
    struct omq_deque lookups;
    bool new_log; /* the listener has yet to be told of the cursor */
};

void omq_tree_service_start(struct omq_tree *t);
/* Whether the node knows all that it can: a neighbour has told it, or there is no other member. */
bool omq_tree_service_is_synced(const struct omq_tree *t);
/* Makes every call to the listener that is due. */
void omq_tree_service_work(struct omq_tree *t);
void omq_tree_service_free(struct omq_tree *t);
