/* keyed_choice.h - choices that look random to others, but that a node always makes the same way.
 * Fresh coins would give an attacker a fresh sample with every event and every rebuilt path. */
#pragma once

#include "tree/links.h"

enum omq_tree_choice_use {
    OMQ_CHOICE_EVENT,
    OMQ_CHOICE_WALK,
    OMQ_CHOICE_COVER,
    OMQ_CHOICE_PATH,
    OMQ_CHOICE_GUARD,
    OMQ_CHOICE_PROOF
};

/* What a choice is about: the same subject always gets the same answer. */
struct omq_tree_choice {
    enum omq_tree_choice_use use;
    struct omq_bytes subject;
};

/* One step of a walk, by the rule of Crowds: go on with chance `go_on`, to one of `choices` or to
 * this node again, evenly. NULL if the walk ends here. With a chance of 1 it always leaves, if it
 * can. Losing or gaining a link changes only the steps that go to that link. */
struct omq_tree_peer *omq_tree_choice_step(const struct omq_tree *t, struct omq_tree_choice choice,
                                           double go_on, omq_tree_peers choices);
/* Takes each of `choices` with the given chance. */
omq_tree_peers omq_tree_choice_select(const struct omq_tree *t, struct omq_tree_choice choice,
                                      double chance, omq_tree_peers choices);
/* Derives a subject to send to other nodes, as input to their keyed choices. Vary `variant` to get
 * independent subjects for one choice. */
void omq_tree_choice_derive(const struct omq_tree *t, struct omq_tree_choice choice,
                            uint32_t variant, uint8_t out[static OMQ_ID_LEN]);
