/* auth_events.h - the asks and answers that cross between the rekeyer, the tree and guests. A
 * member publishes its guests' asks and hands them their answers, and a guest sends its own ask to
 * its hosts. */
#pragma once

#include "tree/auth/auth_state.h"

/* Looks at an event of generation 0 on its way to or from the rekeyer. */
struct omq_auth_control omq_auth_events_observe(struct omq_auth *a, struct omq_bytes event);
void omq_auth_events_take_ask(struct omq_auth *a, struct omq_auth_link *from,
                              struct omq_bytes message);
void omq_auth_events_deliver(struct omq_auth *a, struct omq_bytes event);
void omq_auth_events_work(struct omq_auth *a);
omq_time omq_auth_events_deadline(const struct omq_auth *a);
