/* will_topic.h - what the topic of a retained will holds. A will that goes out late must not
 * replace a value that another gateway has written since the will's app was last heard from.
 *
 * In mix mode the value's position in the log tells. Tree mode has no log, but there the gateway
 * holds every value, so it notes which one is there while the app is alive. */
#pragma once

#include "broker/lookup.h"
#include "broker/shared_message.h"

struct omq_will_topics {
    struct omq_broker_env *env;
    struct omq_lookups *lookups;
    struct omq_will_topic *by_name;
};

struct omq_will_topic {
    struct omq_will_topics *all;
    struct omq_buf name;
    struct omq_selector *selector;
    size_t refs;
    struct omq_will *late; /* that wait to learn what the topic holds */
    struct omq_buf known;  /* the refs of its latest values that a will may replace */
    bool looked;           /* tree mode: `known` has the value that other gateways left there */
    omq_time looked_at;
    struct omq_lookup *lookup;
    struct omq_shared_message *found; /* in answer to it */
    uint64_t found_at;
    UT_hash_handle hh;
};

/* Takes a reference. NULL if the topic cannot be asked for. */
struct omq_will_topic *omq_will_topic_hold(struct omq_will_topics *all, struct omq_bytes name);
void omq_will_topic_drop(struct omq_will_topic *topic, bool ended); /* accepts NULL */
struct omq_will_topic *omq_will_topic_find(const struct omq_will_topics *all,
                                           struct omq_bytes name);
/* Sees each retained write of this gateway. */
void omq_will_topic_written(struct omq_will_topics *all, const struct omq_message *message);
/* An app that has a will there is alive, so what the topic holds now is older than that will. */
void omq_will_topic_look(struct omq_will_topic *topic);
/* Looks up its value, in place of any earlier lookup. `user` is given the topic, and its `answer`
 * is the function below. */
void omq_will_topic_ask(struct omq_will_topic *topic, const struct omq_lookup_user *user);
void omq_will_topic_answer(void *ctx, uint64_t position, const struct omq_message *message);
void omq_will_topic_forget_answer(struct omq_will_topic *topic);
/* The value found, if a will whose app was last heard from at `seen` must not replace it. */
const struct omq_message *omq_will_topic_newer(const struct omq_will_topic *topic,
                                               struct omq_bytes payload, struct omq_cursor seen);
