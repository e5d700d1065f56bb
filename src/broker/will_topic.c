#include "broker/will_topic.h"

#define MAX_KNOWN 8 /* our own latest writes may all be on their way still */
#define LOOK_INTERVAL (10 * OMQ_SECOND)

struct omq_will_topic *omq_will_topic_find(const struct omq_will_topics *all,
                                           struct omq_bytes name) {
    struct omq_will_topic *topic;
    HASH_FIND(hh, all->by_name, name.data, name.len, topic);
    return topic;
}

struct omq_will_topic *omq_will_topic_hold(struct omq_will_topics *all, struct omq_bytes name) {
    struct omq_will_topic *topic = omq_will_topic_find(all, name);
    if (!topic) {
        struct omq_selector *selector;
        if (omq_selector_new(&selector, name, (struct omq_bytes){0}, NULL))
            return NULL;
        topic = omq_alloc(1, sizeof *topic);
        topic->all = all;
        topic->selector = selector;
        omq_buf_put(&topic->name, name.data, name.len);
        HASH_ADD_KEYPTR(hh, all->by_name, topic->name.data, topic->name.len, topic);
    }
    topic->refs++;
    return topic;
}

void omq_will_topic_forget_answer(struct omq_will_topic *topic) {
    omq_lookup_free(topic->lookup);
    omq_shared_message_drop(topic->all->env, topic->found);
    topic->found = NULL;
}

void omq_will_topic_drop(struct omq_will_topic *topic, bool ended) {
    if (!topic || --topic->refs > 0)
        return;
    struct omq_will_topics *all = topic->all;
    if (ended)
        OMQ_SAVE(all->env, "DELETE FROM will_topics WHERE topic = ?",
                 OMQ_DB_BLOB(omq_buf_view(&topic->name)));
    omq_will_topic_forget_answer(topic);
    HASH_DEL(all->by_name, topic);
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
    OMQ_SAVE(topic->all->env, "INSERT OR REPLACE INTO will_topics VALUES (?, ?, ?)",
             OMQ_DB_BLOB(omq_buf_view(&topic->name)), OMQ_DB_BLOB(omq_buf_view(&topic->known)),
             OMQ_DB_INT(topic->looked));
}

void omq_will_topic_written(struct omq_will_topics *all, const struct omq_message *message) {
    struct omq_will_topic *topic = omq_will_topic_find(all, message->topic);
    if (topic)
        remember(topic, message);
}

void omq_will_topic_ask(struct omq_will_topic *topic, const struct omq_lookup_user *user) {
    omq_will_topic_forget_answer(topic);
    omq_lookup_new(topic->all->lookups, &topic->lookup,
                   (struct omq_lookup){user, topic, topic->selector, {.kind = OMQ_ASK_RETAINED}});
    omq_lookups_send(topic->all->lookups);
}

static void on_looked(void *ctx, bool complete) {
    struct omq_will_topic *topic = ctx;
    const struct omq_message *value = topic->found ? &topic->found->message : NULL;
    bool news = value && !is_known(topic, value);
    (void)complete;
    if (news || !topic->looked) {
        topic->looked = true;
        remember(topic, news ? value : NULL);
    }
    omq_will_topic_forget_answer(topic);
}

static const struct omq_lookup_user looker = {.answer = omq_will_topic_answer,
                                              .answered = on_looked};

void omq_will_topic_look(struct omq_will_topic *topic) {
    omq_time now = OMQ_ELAPSED(topic->all->env);
    if (topic->all->env->space->mode != OMQ_MODE_TREE || topic->lookup ||
        (topic->looked_at && now - topic->looked_at < LOOK_INTERVAL) ||
        !omq_env_is_ready(topic->all->env))
        return;
    topic->looked_at = now;
    omq_will_topic_ask(topic, &looker);
}

void omq_will_topic_answer(void *ctx, uint64_t position, const struct omq_message *message) {
    struct omq_will_topic *topic = ctx;
    if (!omq_bytes_equal(message->topic, omq_buf_view(&topic->name)) ||
        (topic->found && position <= topic->found_at))
        return;
    omq_shared_message_drop(topic->all->env, topic->found);
    topic->found = omq_shared_message_new(topic->all->env, message);
    topic->found_at = position;
}

/* When in doubt the will goes out, since a dead app that seems alive is the worse error. It also
 * goes out over a value equal to its own, which an older write in our outbox may yet replace. */
const struct omq_message *omq_will_topic_newer(const struct omq_will_topic *topic,
                                               struct omq_bytes payload, struct omq_cursor seen) {
    const struct omq_message *value = topic->found ? &topic->found->message : NULL;
    if (!value || value->payload.len == 0 || is_known(topic, value) ||
        omq_bytes_equal(value->payload, payload))
        return NULL;
    if (topic->all->env->space->mode == OMQ_MODE_TREE)
        return topic->looked || topic->known.len > 0 ? value : NULL;
    return seen.log != 0 && topic->found_at > seen.position ? value : NULL;
}
