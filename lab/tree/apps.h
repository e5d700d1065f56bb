/* apps.h - what stands in for the broker at a simulated node: queries, events and an outbox. */
#ifndef OMQ_LAB_TREE_APPS_H
#define OMQ_LAB_TREE_APPS_H

#include "lab/tree/swarm.h"

/* Signatures that cost one hash, and that anyone could forge. */
extern const struct omq_tree_signer omq_apps_signer;

/* Both append. Each topic has one retained slot. */
void omq_apps_query(struct omq_buf *out, uint64_t topic);
void omq_apps_submission(struct omq_buf *out, const struct omq_swarm_event *event);
struct omq_swarm_event omq_apps_read(const struct omq_event *event);

struct omq_network_listener omq_apps_listener(struct omq_swarm_node *node);

#endif
