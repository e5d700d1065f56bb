/* node.h - what every part of a tree-mode node shares. Tests and the lab may read it.
 *
 * Each part has a header of its own, which defines its state. A file can reach only the parts whose
 * headers it includes, and tree.c, which is above them all, drives them. */
#pragma once

#include "tree/tree.h"

struct omq_tree {
    struct omq_tree_config config;
    omq_time now, started, next_housekeeping;
    bool woken; /* the broker asked for something since the last poll */
    struct omq_tree_counters counters;

    struct omq_tree_links *links;
    struct omq_tree_members *members;
    struct omq_tree_overlay *overlay;
    struct omq_tree_routes *routes;
    struct omq_tree_floods *floods;
    struct omq_tree_paths *paths;
    struct omq_tree_subscriptions *subscriptions;
    struct omq_tree_window *window;
    struct omq_tree_forward *forward;
    struct omq_tree_handover *handover;
    struct omq_tree_publisher *publisher;
    struct omq_tree_inbox *inbox;
    struct omq_tree_retained *retained;
    struct omq_tree_service *service;
};

/* For the clocks of retained values alone, since it may be wrong and may step either way. */
static inline omq_time omq_tree_utc(const struct omq_tree *t) {
    return t->config.clock.utc(t->config.clock.ctx);
}

/* Brings the next round of housekeeping forward, since there is something for it to do. */
static inline void omq_tree_housekeep_soon(struct omq_tree *t) {
    t->next_housekeeping = omq_time_min(t->next_housekeeping, t->now + 100 * OMQ_MS);
}
