#include "lab/schemes/containment.h"

#include <utlist.h>

bool omq_box_covers(const struct omq_box *outer, const struct omq_box *inner) {
    for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++)
        if (outer->tests[a] && !(inner->tests[a] && outer->low[a] <= inner->low[a] &&
                                 inner->high[a] <= outer->high[a]))
            return false;
    return true;
}

static void attach(struct omq_containment *node, struct omq_containment *parent) {
    node->parent = parent;
    DL_APPEND(parent->children, node);
}

static void detach(struct omq_containment *node) {
    struct omq_containment **siblings = &node->parent->children;
    OMQ_ASSERT(*siblings && (node->next || node != *siblings || node->prev == node));
    DL_DELETE(*siblings, node);
}

struct omq_containment *omq_containment_insert(struct omq_containment *root,
                                               const struct omq_box *box, size_t number) {
    struct omq_containment *node = omq_alloc(1, sizeof *node), *parent = root;
    *node = (struct omq_containment){*box, number};
    for (struct omq_containment *child = root->children; child;) {
        bool covers = omq_box_covers(&child->box, box);
        if (covers && omq_box_covers(box, &child->box)) { /* equal filters hang from the first */
            attach(node, child);
            return node;
        }
        parent = covers ? child : parent;
        child = covers ? child->children : child->next;
    }
    for (struct omq_containment *sibling = parent->children, *next; sibling; sibling = next) {
        next = sibling->next;
        if (omq_box_covers(box, &sibling->box)) {
            detach(sibling);
            attach(sibling, node);
        }
    }
    attach(node, parent);
    return node;
}

void omq_containment_remove(struct omq_containment *node) {
    for (struct omq_containment *child = node->children; child; child = child->next)
        child->parent = node->parent;
    DL_CONCAT(node->parent->children, node->children);
    detach(node);
    free(node);
}

void omq_containment_clear(struct omq_containment *root) {
    struct omq_containment *rest = root->children;
    for (root->children = NULL; rest;) {
        struct omq_containment *node = rest, *child = node->children;
        rest = child ? child : node->next;
        if (child) { /* its children go first, and the last of them leads back to it */
            child->prev->next = node;
            node->children = NULL;
        } else {
            free(node);
        }
    }
}

void omq_containment_match(const struct omq_containment *root, const struct omq_plain_event *event,
                           struct omq_hits *hits) {
    const struct omq_containment *node = root->children;
    while (node) {
        bool holds = omq_box_holds(&node->box, event);
        if (holds)
            hits->items[hits->len++] = node->number;
        if (holds && node->children) {
            node = node->children;
            continue;
        }
        while (node != root && !node->next)
            node = node->parent;
        node = node->next;
    }
}
