/* What the topic of a retained will holds. A will that goes out late must not replace a value that
 * another gateway has written since the will's app was last heard from.
 *
 * In mix mode the value's position in the log tells. Tree mode has no log, but there the gateway
 * holds every value, so it notes which one is there while the app is alive. */
#include <string.h>

#include "broker/internal.h"

#define MAX_KNOWN 8 /* our own latest writes may all be on their way still */
#define LOOK_INTERVAL (10 * OMQ_SECOND)

struct omq_will_topic *omq_will_topic_find(const struct omq_broker *b, struct omq_bytes name) {
    struct omq_will_topic *topic;
    HASH_FIND(hh, b->will_topics, name.data, name.len, topic);
    return topic;
}

struct omq_will_topic *omq_will_topic_hold(struct omq_broker *b, struct omq_bytes name) {
    struct omq_will_topic *topic = omq_will_topic_find(b, name);
    if (!topic) {
        struct omq_selector *selector;
        if (omq_selector_new(&selector, name, (struct omq_bytes){0}, NULL))
            return NULL;
        topic = omq_alloc(1, sizeof *topic);
        topic->broker = b;
        topic->selector = selector;
        omq_buf_put(&topic->name, name.data, name.len);
        HASH_ADD_KEYPTR(hh, b->will_topics, topic->name.data, topic->name.len, topic);
    }
    topic->refs++;
    return topic;
}

static void forget_answer(struct omq_will_topic *topic) {
    omq_lookup_free(topic->lookup);
    omq_shared_message_drop(topic->broker, topic->found);
    topic->found = NULL;
}

void omq_will_topic_drop(struct omq_will_topic *topic, bool ended) {
    if (!topic || --topic->refs > 0)
        return;
    struct omq_broker *b = topic->broker;
    if (ended)
        OMQ_SAVE(b->host, "DELETE FROM will_topics WHERE topic = ?",
                 OMQ_DB_BLOB(omq_buf_view(&topic->name)));
    forget_answer(topic);
    HASH_DEL(b->will_topics, topic);
    omq_selector_free(topic->selector);
    omq_buf_free(&topic->known);
    omq_buf_free(&topic->name);
    free(topic);
}

static bool is_known(const struct omq_will_topic *topic, const struct omq_message *value) {
    for (size_t at = 0; at + OMQ_EVENT_REF_LEN <= topic->known.len; at += OMQ_EVENT_REF_LEN)
        if (memcmp(topic->known.data + at, value->id, OMQ_EVENT_REF_LEN) == 0)
            return true;
    return false;
}

/* `value` may be NULL. */
static void remember(struct omq_will_topic *topic, const struct omq_message *value) {
    if (value)
        omq_buf_put(&topic->known, value->id, OMQ_EVENT_REF_LEN);
    if (topic->known.len > (size_t)MAX_KNOWN * OMQ_EVENT_REF_LEN)
        omq_buf_drop(&topic->known, OMQ_EVENT_REF_LEN);
    OMQ_SAVE(topic->broker->host, "INSERT OR REPLACE INTO will_topics VALUES (?, ?, ?)",
             OMQ_DB_BLOB(omq_buf_view(&topic->name)), OMQ_DB_BLOB(omq_buf_view(&topic->known)),
             OMQ_DB_INT(topic->looked));
}

void omq_will_topic_written(struct omq_broker *b, const struct omq_message *message) {
    struct omq_will_topic *topic = omq_will_topic_find(b, message->topic);
    if (topic)
        remember(topic, message);
}

static void ask(struct omq_will_topic *topic, bool deciding) {
    forget_answer(topic);
    topic->deciding = deciding;
    omq_lookup_for_wills(topic);
    omq_lookup_pump(topic->broker);
}

void omq_will_topic_look(struct omq_will_topic *topic) {
    omq_time now = OMQ_ELAPSED(topic->broker->host);
    if (topic->broker->space->mode != OMQ_MODE_TREE || topic->lookup ||
        (topic->looked_at && now - topic->looked_at < LOOK_INTERVAL) ||
        !omq_broker_is_ready(topic->broker))
        return;
    topic->looked_at = now;
    ask(topic, false);
}

void omq_will_topic_check(struct omq_will_topic *topic) {
    if (!topic->lookup || !topic->deciding)
        ask(topic, true);
}

void omq_will_topic_answer(struct omq_will_topic *topic, uint64_t position,
                           const struct omq_message *message) {
    if (!omq_bytes_equal(message->topic, omq_buf_view(&topic->name)) ||
        (topic->found && position <= topic->found_at))
        return;
    omq_shared_message_drop(topic->broker, topic->found);
    topic->found = omq_shared_message_new(topic->broker, message);
    topic->found_at = position;
}

/* Where nothing tells, the will goes out: an app that seems alive and is not is the worse error.
 * So it does over its own payload, which an older write in our outbox may be about to replace. */
static bool is_newer(const struct omq_will_topic *topic, const struct omq_will *will) {
    const struct omq_message *value = topic->found ? &topic->found->message : NULL;
    if (!value || value->payload.len == 0 || is_known(topic, value) ||
        omq_bytes_equal(value->payload, will->shared->message.payload))
        return false;
    if (topic->broker->space->mode == OMQ_MODE_TREE)
        return topic->looked || topic->known.len > 0;
    return will->seen.log != 0 && topic->found_at > will->seen.position;
}

void omq_will_topic_answered(struct omq_will_topic *topic) {
    const struct omq_message *value = topic->found ? &topic->found->message : NULL;
    bool news = value && !is_known(topic, value);
    if (!topic->deciding && (news || !topic->looked)) {
        topic->looked = true;
        remember(topic, news ? value : NULL);
    }
    topic->refs++;
    while (topic->deciding && topic->late)
        omq_will_decide(topic->late, is_newer(topic, topic->late) ? value : NULL);
    forget_answer(topic);
    omq_will_topic_drop(topic, true);
}
