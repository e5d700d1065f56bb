/* schedule.h - sends frames on a link at set times, from a thread that does nothing else.
 * So when a frame leaves does not depend on how busy the event loop is. */
#pragma once

#include "net/link.h"

#define OMQ_SCHEDULE_OVERDUE OMQ_SECOND /* a later frame, as after a suspend, is dropped */
#define OMQ_SCHEDULE_MAX_WAITING 4096   /* frames; and as many past keys are remembered */

struct omq_link_schedule;

/* Starts the thread. The link must be up. */
OMQ_MUST_USE enum omq_err omq_schedule_new(struct omq_link_schedule **out, struct omq_link *link,
                                           struct omq_diag *diag);
/* Drops what waits. Call it before the link is freed. Accepts NULL. */
void omq_schedule_free(struct omq_link_schedule *s);

/* Has a copy of a frame leave at the time `at` of omq_clock_elapsed. If a frame with this key
 * waits, only its body is replaced, and its time stays. If one has left, or too many wait, this one
 * is dropped. Frames that are due together leave in one write, in the order of their keys. */
void omq_schedule_put(struct omq_link_schedule *s, omq_time at, uint64_t key,
                      struct omq_link_frame frame);
