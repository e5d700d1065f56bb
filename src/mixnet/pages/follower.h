/* follower.h - keeps a mix's copy up to date, from the leader of the node after it.
 * Times never step. After any other call, step it and poll it, and read its deadline again. */
#pragma once

#include "base/rng.h"
#include "mixnet/pages/copy.h"

/* It takes no pages while its store has this much to write. */
#define OMQ_FOLLOWER_MAX_BACKLOG (32 * OMQ_MIB)

struct omq_follower;

/* The copy is borrowed. */
struct omq_follower *omq_follower_new(struct omq_page_copy *copy, struct omq_rng rng);
void omq_follower_free(struct omq_follower *f); /* accepts NULL */
/* Starts a new stream. Call when the leader is another, or may have lost frames. */
void omq_follower_restart(struct omq_follower *f);

/* Takes a pages frame. */
enum omq_err omq_follower_take(struct omq_follower *f, struct omq_bytes body, omq_time now);
/* Commits the next update, if all of it has come. Call until false. */
bool omq_follower_step(struct omq_follower *f, omq_time now);
/* Yields the body of one sync frame, which lasts until the next call. Call until false. */
bool omq_follower_poll(struct omq_follower *f, const struct omq_params *params,
                       struct omq_bytes *body, omq_time now);
omq_time omq_follower_deadline(const struct omq_follower *f);
