/* retained.h - tracks which retained values a new subscription may still be given.
 *
 * The network takes a round trip to give them. A topic is settled once the subscription has had a
 * value for it; an answer that comes later is older, and is dropped. */
#pragma once

#include "broker/subscription.h"

/* True while the subscription's retained values are being fetched. */
bool omq_retained_is_pending(const struct omq_subscription *sub);
/* Whether the app may yet be given a retained value for the topic. */
bool omq_retained_may_come(const struct omq_app_state *app, struct omq_bytes topic);
/* False if the topic was settled already, or is outside the subscription's filter. */
bool omq_retained_settle(struct omq_subscription *sub, struct omq_bytes topic);
/* The same for each pending subscription, when an event on the topic goes ahead of their values. */
void omq_retained_settle_all(struct omq_app_state *app, struct omq_bytes topic);
/* Forgets which topics are settled; if `ended`, on disk too. */
void omq_retained_clear(struct omq_subscription *sub, bool ended);
