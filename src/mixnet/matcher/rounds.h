/* rounds.h - under steady, gathers the replies of each cascade's round until its batch is whole.
 * They are written only then, so that they tell of the events of their own round. */
#pragma once

#include "base/deque.h"
#include "mixnet/mix/hop.h"

struct omq_rounds {
    struct omq_round *table; /* oldest first */
};

/* Whether the frame's place in its batch is filled. */
bool omq_rounds_have(const struct omq_rounds *rounds, const struct omq_opened *opened);
/* Fills that place with a reply. If that makes its batch whole, moves them all to the empty deque
 * `whole`. */
void omq_rounds_add(struct omq_rounds *rounds, const struct omq_opened *opened, void *reply,
                    struct omq_deque *whole, omq_time now);
/* Moves to `dropped` the replies of the batches that began before a time. */
void omq_rounds_expire(struct omq_rounds *rounds, omq_time before, struct omq_deque *dropped);
