/* upstream.h - subscriptions at the network. Local ones with the same query share one.
 *
 * A network takes only so many. Once half are used, a new subscription shares a wider query: its
 * filter without the condition, or a prefix of that. The fuller the network, the shorter the
 * prefix, down to the shortest that this member may read. The router's own check stays exact. */
#pragma once

#include "broker/subscription.h"

struct omq_upstreams {
    struct omq_upstream *exact;   /* by query */
    struct omq_upstream *widened; /* by filter */
};

/* `since` is as in event/network.h. A subscription that needs no live events joins none.
 * `replaced` is the one of the same name that it takes over from, or NULL. */
OMQ_MUST_USE enum omq_err omq_upstream_join(struct omq_upstreams *all, struct omq_subscription *sub,
                                            const struct omq_subscription *replaced, omq_time since,
                                            struct omq_diag *diag);
void omq_upstream_leave(struct omq_upstreams *all, struct omq_subscription *sub);
/* Notes which widened queries the present keys no longer give. Call it before the next. */
void omq_upstream_review(struct omq_upstreams *all, const struct omq_broker_env *env);
/* Whether it has joined one whose query is what the present keys give. */
bool omq_upstream_is_current(const struct omq_subscription *sub);
/* Has the network follow the feed of the keys in force, unless it does already. */
void omq_upstream_follow(struct omq_broker_env *env);
