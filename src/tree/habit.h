/* habit.h - choices that look random to others, but that a node always makes the same way.
 * Fresh coins would give an attacker a fresh sample with every event and every rebuilt path. */
#ifndef OMQ_TREE_HABIT_H
#define OMQ_TREE_HABIT_H

#include "tree/links.h"

enum omq_tree_habit_use {
    OMQ_HABIT_EVENT,
    OMQ_HABIT_WALK,
    OMQ_HABIT_COVER,
    OMQ_HABIT_PATH,
    OMQ_HABIT_GUARD,
    OMQ_HABIT_PROOF
};

/* What a choice is about: the same subject always gets the same answer. */
struct omq_tree_habit {
    enum omq_tree_habit_use use;
    struct omq_bytes subject;
};

/* One step of a walk, by the rule of Crowds: go on with chance `go_on`, to one of `choices` or to
 * this node again, evenly. NULL if the walk ends here. With a chance of 1 it always leaves, if it
 * can. Losing or gaining a link changes only the steps that go to that link. */
struct omq_tree_peer *omq_tree_habit_step(const struct omq_tree *t, struct omq_tree_habit habit,
                                          double go_on, omq_tree_peers choices);
/* Takes each of `choices` with the given chance. */
omq_tree_peers omq_tree_habit_select(const struct omq_tree *t, struct omq_tree_habit habit,
                                     double chance, omq_tree_peers choices);
/* A subject for others' habits, of which `variant` gives as many as are needed. */
void omq_tree_habit_derive(const struct omq_tree *t, struct omq_tree_habit habit, uint32_t variant,
                           uint8_t out[static OMQ_ID_LEN]);

#endif
