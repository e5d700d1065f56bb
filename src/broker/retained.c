#include "broker/retained.h"

#include "space/topic.h"

static bool covers(const struct omq_subscription *sub, struct omq_bytes topic) {
    return omq_topic_matches(omq_selector_filter(sub->selector), topic);
}

bool omq_retained_is_pending(const struct omq_subscription *sub) {
    return sub->owed_retained && sub->lookup;
}

bool omq_retained_may_come(const struct omq_app_state *app, struct omq_bytes topic) {
    return omq_topic_tree_has_match(&app->fetching, topic);
}

bool omq_retained_settle(struct omq_subscription *sub, struct omq_bytes topic) {
    if (!covers(sub, topic) || !omq_set_add(&sub->given, topic))
        return false;
    if (sub->row)
        OMQ_SAVE(sub->app->env, "INSERT INTO given VALUES (?, ?)", OMQ_DB_INT(sub->row),
                 OMQ_DB_BLOB(topic));
    return true;
}

static void settle_one(void *topic, void *sub) {
    omq_retained_settle(sub, *(const struct omq_bytes *)topic);
}

void omq_retained_settle_all(struct omq_app_state *app, struct omq_bytes topic) {
    omq_topic_tree_match(&app->fetching, topic, settle_one, &topic);
}

void omq_retained_clear(struct omq_subscription *sub, bool ended) {
    if (ended && sub->row && sub->given.items)
        OMQ_SAVE(sub->app->env, "DELETE FROM given WHERE subscription = ?", OMQ_DB_INT(sub->row));
    omq_set_trim(&sub->given, 0);
}
