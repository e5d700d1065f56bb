/* upstream.h - subscriptions at the network. Local ones with the same query share one. */
#pragma once

#include "broker/subscription.h"

/* `since` is as in event/network.h. A subscription that needs no live events joins none. */
OMQ_MUST_USE enum omq_err omq_upstream_join(struct omq_upstream **table,
                                            struct omq_subscription *sub, omq_time since,
                                            struct omq_diag *diag);
void omq_upstream_leave(struct omq_upstream **table, struct omq_subscription *sub);
/* Whether it has joined one whose query is what the present keys give. */
bool omq_upstream_is_current(const struct omq_subscription *sub);
/* Has the network follow the feed of the keys in force, unless it does already. */
void omq_upstream_follow(struct omq_broker_env *env);
