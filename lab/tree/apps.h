/* apps.h - bare events, which no broker has sealed, and the stand-in for signatures. */
#pragma once

#include "tree/tree.h"

/* What a simulated event says. Topics are numbers. */
struct omq_swarm_event {
    uint64_t topic;
    uint64_t number; /* from 0, over the whole swarm */
    omq_time published;
    size_t size; /* of its body, at least */
    uint8_t flags;
};

/* Signatures that cost one hash, and that anyone could forge. */
extern const struct omq_tree_signer omq_apps_signer;

/* Appends. Each topic has one retained slot. */
void omq_apps_submission(struct omq_buf *out, const struct omq_swarm_event *event);
struct omq_swarm_event omq_apps_read(const struct omq_event *event);
