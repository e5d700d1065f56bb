#include "broker/topic_tree.h"

#include <utlist.h>

#include "crypto/table.h"
#include "space/topic.h"

struct omq_topic_node {
    struct omq_topic_node *parent;
    struct omq_topic_node *named, *any, *rest; /* the children: by name, "+" and "#" */
    struct omq_topic_leaf *leaves;
    /* An only child is in no table, which would take several times its memory. */
    UT_hash_handle hh;
    size_t len;
    uint8_t name[];
};

static struct omq_topic_node *find_named(const struct omq_topic_node *node, struct omq_bytes name) {
    struct omq_topic_node *child = node->named;
    if (child && !child->hh.tbl)
        return omq_bytes_equal(OMQ_BYTES(child->name, child->len), name) ? child : NULL;
    HASH_FIND(hh, node->named, name.data, name.len, child);
    return child;
}

static void add_named(struct omq_topic_node *node, struct omq_topic_node *child) {
    struct omq_topic_node *first = node->named;
    if (!first) {
        node->named = child;
        return;
    }
    if (!first->hh.tbl) {
        node->named = NULL;
        HASH_ADD_KEYPTR(hh, node->named, first->name, first->len, first);
    }
    HASH_ADD_KEYPTR(hh, node->named, child->name, child->len, child);
}

static bool is_wildcard(struct omq_bytes level) {
    return level.len == 1 && (level.data[0] == '+' || level.data[0] == '#');
}

static struct omq_topic_node *make_child(struct omq_topic_node *node, struct omq_bytes level) {
    struct omq_topic_node **wild = NULL;
    if (is_wildcard(level))
        wild = level.data[0] == '+' ? &node->any : &node->rest;
    struct omq_topic_node *child = wild ? *wild : find_named(node, level);
    if (child)
        return child;
    child = omq_alloc(1, sizeof *child + level.len);
    child->parent = node;
    child->len = level.len;
    memcpy(child->name, level.data, level.len);
    if (wild)
        *wild = child;
    else
        add_named(node, child);
    return child;
}

void omq_topic_tree_add(struct omq_topic_tree *tree, struct omq_topic_leaf *leaf,
                        struct omq_bytes filter) {
    if (!tree->root)
        tree->root = omq_alloc(1, sizeof *tree->root);
    struct omq_levels walk = {.rest = filter};
    struct omq_bytes level;
    leaf->node = tree->root;
    while (omq_levels_next(&walk, &level))
        leaf->node = make_child(leaf->node, level);
    DL_APPEND(leaf->node->leaves, leaf);
}

void omq_topic_tree_remove(struct omq_topic_tree *tree, struct omq_topic_leaf *leaf) {
    struct omq_topic_node *node = leaf->node;
    if (!node)
        return;
    DL_DELETE(node->leaves, leaf);
    leaf->node = NULL;
    while (node && !node->leaves && !node->named && !node->any && !node->rest) {
        struct omq_topic_node *parent = node->parent;
        if (!parent) {
            tree->root = NULL;
        } else if (parent->any == node) {
            parent->any = NULL;
        } else if (parent->rest == node) {
            parent->rest = NULL;
        } else if (!node->hh.tbl) {
            parent->named = NULL;
        } else {
            OMQ_ASSERT(parent->named);
            HASH_DEL(parent->named, node);
        }
        free(node);
        node = parent;
    }
}

struct visitor {
    void (*each)(void *ctx, void *value); /* NULL if only `found` is wanted */
    void *ctx;
    bool found;
};

static void visit(const struct omq_topic_node *node, struct visitor *visitor) {
    struct omq_topic_leaf *leaf = node ? node->leaves : NULL;
    visitor->found |= leaf != NULL;
    for (; leaf && visitor->each; leaf = leaf->next)
        visitor->each(visitor->ctx, leaf->value);
}

static void descend(const struct omq_topic_node *node, struct omq_levels walk, bool wildcards,
                    struct visitor *visitor) {
    struct omq_bytes level;
    if (!node)
        return;
    if (wildcards)
        visit(node->rest, visitor);
    if (!omq_levels_next(&walk, &level)) {
        visit(node, visitor);
        return;
    }
    descend(find_named(node, level), walk, true, visitor);
    if (wildcards)
        descend(node->any, walk, true, visitor);
}

void omq_topic_tree_match(const struct omq_topic_tree *tree, struct omq_bytes topic,
                          void (*each)(void *ctx, void *value), void *ctx) {
    descend(tree->root, (struct omq_levels){.rest = topic}, topic.data[0] != '$',
            &(struct visitor){each, ctx});
}

bool omq_topic_tree_has_match(const struct omq_topic_tree *tree, struct omq_bytes topic) {
    struct visitor visitor = {0};
    descend(tree->root, (struct omq_levels){.rest = topic}, topic.data[0] != '$', &visitor);
    return visitor.found;
}

static void select_below(const struct omq_topic_node *node, struct omq_levels walk,
                         struct visitor *visitor) {
    struct omq_levels after = walk;
    struct omq_bytes level;
    if (!node || !omq_levels_next(&after, &level)) {
        visit(node, visitor);
        return;
    }
    if (!is_wildcard(level)) {
        select_below(find_named(node, level), after, visitor);
        return;
    }
    bool rest = level.data[0] == '#';
    if (rest)
        visit(node, visitor);
    for (const struct omq_topic_node *child = node->named; child; child = child->hh.next)
        if (node->parent || child->len == 0 || child->name[0] != '$')
            select_below(child, rest ? walk : after, visitor);
}

void omq_topic_tree_select(const struct omq_topic_tree *tree, struct omq_bytes filter,
                           void (*each)(void *ctx, void *value), void *ctx) {
    select_below(tree->root, (struct omq_levels){.rest = filter}, &(struct visitor){each, ctx});
}
