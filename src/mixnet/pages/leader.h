/* leader.h - keeps the copies of the nodes before this one up to date. Times never step. */
#pragma once

#include "mixnet/pages/copy.h"

/* More than the cascades that the most registered nodes can form. */
#define OMQ_LEADER_MAX_FOLLOWERS 512

struct omq_leader;

/* The copy is borrowed. The leader notices its commits by itself. */
struct omq_leader *omq_leader_new(struct omq_page_copy *copy);
void omq_leader_free(struct omq_leader *l); /* accepts NULL */

/* Takes a sync frame from a node that may send one. */
enum omq_err omq_leader_take(struct omq_leader *l, const uint8_t from[static OMQ_ID_LEN],
                             struct omq_bytes body, omq_time now);
/* Yields the body of one pages frame, which lasts until the next call. Call until false, after each
 * commit and each sync frame; it needs no timer. */
bool omq_leader_poll(struct omq_leader *l, uint8_t to[static OMQ_ID_LEN], struct omq_bytes *body,
                     omq_time now);
