/* A new subscription's retained values, which the network takes a round trip to give. */
#include "broker/internal.h"
#include "space/topic.h"

static bool covers(const struct omq_subscription *sub, struct omq_bytes topic) {
    return omq_topic_matches(omq_selector_filter(sub->selector), topic);
}

bool omq_retained_is_pending(const struct omq_subscription *sub) {
    return sub->owed_retained && sub->lookup;
}

bool omq_retained_may_come(const struct omq_session *s, struct omq_bytes topic) {
    const struct omq_subscription *sub = s->fetching > 0 ? s->subscriptions : NULL;
    while (sub && !(omq_retained_is_pending(sub) && covers(sub, topic)))
        sub = sub->hh.next;
    return sub;
}

bool omq_retained_settle(struct omq_subscription *sub, struct omq_bytes topic) {
    if (!omq_set_add(&sub->given, topic))
        return false;
    if (sub->row)
        OMQ_SAVE(sub->session->broker->host, "INSERT INTO given VALUES (?, ?)",
                 OMQ_DB_INT(sub->row), OMQ_DB_BLOB(topic));
    return true;
}

void omq_retained_settle_all(struct omq_session *s, struct omq_bytes topic) {
    for (struct omq_subscription *sub = s->subscriptions; sub; sub = sub->hh.next)
        if (omq_retained_is_pending(sub) && covers(sub, topic))
            omq_retained_settle(sub, topic);
}

void omq_retained_clear(struct omq_subscription *sub, bool ended) {
    if (ended && sub->row && sub->given.items)
        OMQ_SAVE(sub->session->broker->host, "DELETE FROM given WHERE subscription = ?",
                 OMQ_DB_INT(sub->row));
    omq_set_trim(&sub->given, 0);
}

void omq_retained_ask(struct omq_subscription *sub) {
    if (!sub->upstream)
        return;
    omq_lookup_new(sub, (struct omq_lookup_request){.kind = OMQ_ASK_RETAINED});
    sub->session->fetching++;
    omq_outbox_overlay(sub);
}

void omq_retained_give(struct omq_subscription *sub, const struct omq_message *message) {
    struct omq_broker *b = sub->session->broker;
    if (!covers(sub, message->topic) || !omq_retained_settle(sub, message->topic))
        return;
    /* An erasure, or a value that fails the condition, still hides the topic's older value. */
    if (message->payload.len == 0 || !omq_subscription_matches(sub, message))
        return;
    struct omq_shared_message *shared = omq_shared_message_new(b, message);
    omq_queue_push_retained(sub->session, omq_route_item(sub, shared, true));
    omq_shared_message_drop(b, shared);
}

void omq_retained_answered(struct omq_subscription *sub, bool complete) {
    struct omq_session *s = sub->session;
    s->fetching--;
    sub->owed_retained = false;
    omq_retained_clear(sub, true);
    omq_subscription_save(sub);
    omq_queue_release(s, false);
    if (!complete)
        omq_queue_mark(s, OMQ_DELIVERY_GAP);
}
