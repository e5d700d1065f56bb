/* batches.h - a mix under steady. A round's requests leave together, shuffled, or not at all: the
 * entry's at the round's time, and any other mix's as soon as its batch is whole. Their replies
 * return together, in the order in which the requests came. */
#pragma once

#include "mixnet/mix/held.h"
#include "mixnet/mix/replay.h"

struct omq_batches {
    struct omq_mix_output *output;
    struct omq_replay_filter *replay;
    struct omq_batch *table;
};

/* Adds a gateway's request to the batch of a round that has yet to come. */
enum omq_err omq_batches_append(struct omq_batches *b, const struct omq_origin *from,
                                const struct omq_frame *frame, omq_time now);
/* Takes a frame of the batch before. One that did not open, or is a repeat, still fills its place.
 */
enum omq_err omq_batches_place(struct omq_batches *b, const struct omq_opened *opened,
                               omq_time now);
enum omq_err omq_batches_answer(struct omq_batches *b, const struct omq_origin *from,
                                const struct omq_frame *frame, omq_time now);
/* Releases or drops whatever is due. Returns the next deadline. */
omq_time omq_batches_work(struct omq_batches *b, omq_time now);
void omq_batches_clear(struct omq_batches *b);
