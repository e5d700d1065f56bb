/* subscribe.h - starts and ends subscriptions: at the network, on disk and in the index. */
#pragma once

#include "broker/state.h"

/* Unless `ended`, it stays on disk for the next start. */
void omq_subscription_end(struct omq_subscription *sub, bool ended);
/* Subscribes at the network for all that were loaded from the disk. */
void omq_subscriptions_resume(struct omq_broker *b);
