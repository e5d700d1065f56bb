/* subscriptions.h - a node's own subscriptions, and the paths that it keeps up for them. */
#pragma once

#include "event/index.h"
#include "tree/paths.h"

/* A tree outlives its last subscription by this, since making it again would leak again. */
#define OMQ_TREE_LINGER (10 * OMQ_MINUTE)

/* A query that has a tree of its own. It serves every subscription that it covers. */
struct omq_tree_subscription {
    struct omq_buf bytes;
    struct omq_query query;
    struct omq_tree_subscriber subscriber;
    size_t users;
    omq_time idle_since;
};

struct omq_tree_subscriptions {
    struct omq_tree_subscription *list[OMQ_TREE_MAX_SUBSCRIPTIONS];
    size_t len;
    struct omq_tree_subscription_user *users; /* subscriptions, by id */
    struct omq_index *index;                  /* of those */
};

/* Whether every event that matches `narrow` matches `wide`, as far as tokens show. */
bool omq_tree_query_covers(const struct omq_query *wide, const struct omq_query *narrow);

enum omq_err omq_tree_subscriptions_subscribe(struct omq_tree *t, uint64_t id,
                                              struct omq_bytes query, omq_time since);
void omq_tree_subscriptions_unsubscribe(struct omq_tree *t, uint64_t id);
/* Makes every subscription at least this old. */
void omq_tree_subscriptions_backdate(struct omq_tree *t, omq_time since);
/* When the oldest subscription that matches began, or OMQ_NEVER if none matches. */
omq_time omq_tree_subscriptions_wanted_since(struct omq_tree *t, const struct omq_event *event);

void omq_tree_subscriptions_housekeeping(struct omq_tree *t);
void omq_tree_subscriptions_free(struct omq_tree *t);
