/* containment.h - an index of plaintext filters, each below one that covers it (Pires et al. 2016).
 * A search skips everything below a filter that fails. */
#pragma once

#include "lab/schemes/scheme.h"

/* A zeroed node tests nothing, and is the root of an empty index. */
struct omq_containment {
    struct omq_box box;
    size_t number;
    struct omq_containment *parent, *children, *prev, *next;
};

/* True if every event that passes `inner` passes `outer`. */
bool omq_box_covers(const struct omq_box *outer, const struct omq_box *inner);

struct omq_containment *omq_containment_insert(struct omq_containment *root,
                                               const struct omq_box *box, size_t number);
/* Frees a node, and hands its children to its parent. */
void omq_containment_remove(struct omq_containment *node);
void omq_containment_clear(struct omq_containment *root);
void omq_containment_match(const struct omq_containment *root, const struct omq_plain_event *event,
                           struct omq_hits *hits);
