/* publisher.h - seals the apps' events into the outbox, stores them until they are confirmed, and
 * recognises them when the network brings them back as echoes. */
#pragma once

#include "broker/route.h"
#include "broker/will_topic.h"

#define OMQ_BROKER_RECENT 16384 /* ids kept to recognise repeats */

struct omq_publisher {
    struct omq_broker_env *env;
    struct omq_router *router;
    struct omq_will_topics *will_topics;
    struct omq_own_event *by_id;
    struct omq_topic_tree writes; /* the latest retained one on each topic, until its echo */
    uint64_t released_serial;
    struct omq_set recent; /* ids of events, ours or not, that apps must not get again */
    uint64_t recent_rows;
    struct omq_buf sealed;
};

bool omq_publisher_has_room(const struct omq_publisher *p);
/* Seals, stores and routes a message. Of `how`, only `origin` and `repeated` may be set. */
OMQ_MUST_USE enum omq_err omq_publisher_publish(struct omq_publisher *p,
                                                struct omq_message *message, struct omq_routing how,
                                                struct omq_diag *diag);
void omq_publisher_restore(struct omq_publisher *p, uint64_t serial,
                           const uint8_t id[static OMQ_ID_LEN], struct omq_bytes submission);
/* As in struct omq_outbox_store. */
bool omq_publisher_prepare(struct omq_publisher *p, struct omq_outbox_entry *entry);
void omq_publisher_resealed(struct omq_publisher *p, struct omq_outbox_entry *entry);
/* Sees each event from the network, and returns true for an echo or a repeat. */
bool omq_publisher_observe(struct omq_publisher *p, const struct omq_message *message,
                           struct omq_cursor at);
/* Lets the next start recognise the event as a repeat. */
void omq_publisher_store_id(struct omq_publisher *p, struct omq_bytes event_id);
/* Forgets the events whose echoes can no longer come. */
void omq_publisher_release(struct omq_publisher *p);
/* Answers a lookup with our retained writes that the network does not have yet. */
void omq_publisher_answer(const struct omq_publisher *p, struct omq_lookup *lookup);
void omq_publisher_free(struct omq_publisher *p);
