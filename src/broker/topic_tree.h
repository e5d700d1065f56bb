/* topic_tree.h - finds the filters that match a topic without looking at those that do not. */
#pragma once

#include "base/mem.h"

/* A zeroed struct is empty, and an empty tree holds no memory. */
struct omq_topic_tree {
    struct omq_topic_node *root;
};

/* One filter's place in the tree. The caller sets `value`, and keeps the struct from moving. */
struct omq_topic_leaf {
    void *value;
    struct omq_topic_node *node; /* NULL while it is in no tree */
    struct omq_topic_leaf *prev, *next;
};

/* Filters and topics have passed the checks of space/topic.h. */
void omq_topic_tree_add(struct omq_topic_tree *tree, struct omq_topic_leaf *leaf,
                        struct omq_bytes filter);
void omq_topic_tree_remove(struct omq_topic_tree *tree, struct omq_topic_leaf *leaf);
/* Calls `each` once for every match. It must not change the tree. */
void omq_topic_tree_match(const struct omq_topic_tree *tree, struct omq_bytes topic,
                          void (*each)(void *ctx, void *value), void *ctx);
bool omq_topic_tree_has_match(const struct omq_topic_tree *tree, struct omq_bytes topic);
/* The reverse, for a tree of topics: calls `each` once for every one that the filter matches. */
void omq_topic_tree_select(const struct omq_topic_tree *tree, struct omq_bytes filter,
                           void (*each)(void *ctx, void *value), void *ctx);
