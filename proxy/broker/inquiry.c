/* Questions to the network, and the retained values that answer most of them. */
#include "proxy/broker/internal.h"
#include "space/topic.h"

/* History goes through the generations of a space's keys in turn. */
static uint32_t past_after(const struct omq_inquiry *inquiry, uint32_t previous) {
    const struct omq_space *space = inquiry->subscription->session->broker->space;
    bool history = inquiry->question.kind == OMQ_ASK_HISTORY;
    return history ? omq_space_next_past(space, previous, inquiry->question.since) : 0;
}

static void ask_again(struct omq_inquiry *inquiry, uint32_t past) {
    struct omq_broker *b = inquiry->subscription->session->broker;
    HASH_DEL(b->inquiries, inquiry);
    inquiry->id = ++b->last_id;
    inquiry->past = past;
    inquiry->asked = false;
    HASH_ADD(hh, b->inquiries, id, sizeof inquiry->id, inquiry);
    DL_APPEND(b->unasked, inquiry);
}

void omq_inquiry_repeat_all(struct omq_broker *b) {
    uint64_t last = b->last_id;
    struct omq_inquiry *inquiry, *next;
    HASH_ITER(hh, b->inquiries, inquiry, next) {
        if (inquiry->id > last)
            break;
        inquiry->past = past_after(inquiry, 0);
        if (inquiry->asked) {
            b->network.forget(b->network.ctx, inquiry->id);
            ask_again(inquiry, inquiry->past);
        }
    }
    omq_inquiry_pump(b);
}

struct omq_inquiry *omq_inquiry_new(struct omq_subscription *sub, struct omq_question question) {
    struct omq_broker *b = sub->session->broker;
    struct omq_inquiry *inquiry = omq_alloc(1, sizeof *inquiry);
    inquiry->id = ++b->last_id;
    inquiry->subscription = sub;
    inquiry->question = question;
    inquiry->past = past_after(inquiry, 0);
    sub->inquiry = inquiry;
    HASH_ADD(hh, b->inquiries, id, sizeof inquiry->id, inquiry);
    DL_APPEND(b->unasked, inquiry);
    return inquiry;
}

static void release(struct omq_inquiry *inquiry) {
    struct omq_broker *b = inquiry->subscription->session->broker;
    if (!inquiry->asked)
        DL_DELETE(b->unasked, inquiry);
    HASH_DEL(b->inquiries, inquiry);
    omq_set_trim(&inquiry->given, 0);
    inquiry->subscription->inquiry = NULL;
    free(inquiry);
}

void omq_inquiry_free(struct omq_inquiry *inquiry) {
    if (!inquiry)
        return;
    struct omq_broker *b = inquiry->subscription->session->broker;
    if (inquiry->asked && b->started)
        b->network.forget(b->network.ctx, inquiry->id);
    release(inquiry);
}

struct omq_inquiry *omq_inquiry_find(const struct omq_broker *b, uint64_t id) {
    struct omq_inquiry *inquiry;
    HASH_FIND(hh, b->inquiries, &id, sizeof id, inquiry);
    return inquiry;
}

void omq_inquiry_answered(struct omq_inquiry *inquiry, bool complete) {
    struct omq_subscription *sub = inquiry->subscription;
    bool history = inquiry->question.kind == OMQ_ASK_HISTORY;
    if (inquiry->past) {
        ask_again(inquiry, past_after(inquiry, inquiry->past));
        return;
    }
    release(inquiry);
    if (history) {
        omq_history_answered(sub->session, complete);
        return;
    }
    if (!complete)
        omq_queue_mark(sub->session, OMQ_DELIVERY_GAP);
    sub->owed_retained = false;
    omq_subscription_save(sub);
}

enum omq_err omq_inquiry_put(const struct omq_subscription *sub, uint64_t id,
                             struct omq_question question, uint32_t past) {
    struct omq_broker *b = sub->session->broker;
    struct omq_buf query = {0};
    enum omq_err err = omq_selector_query_past(&query, sub->selector, b->space, past, NULL);
    question.query = omq_buf_view(&query);
    if (!err)
        err = b->network.ask(b->network.ctx, id, &question);
    omq_buf_free(&query);
    return err;
}

void omq_inquiry_pump(struct omq_broker *b) {
    for (struct omq_inquiry *inquiry = b->unasked, *next; inquiry; inquiry = next) {
        next = inquiry->next;
        if (inquiry->not_before > b->outbox.committed_serial)
            continue;
        enum omq_err err =
            omq_inquiry_put(inquiry->subscription, inquiry->id, inquiry->question, inquiry->past);
        if (err == OMQ_ERR_FULL)
            return;
        DL_DELETE(b->unasked, inquiry);
        inquiry->asked = true;
        if (err)
            omq_inquiry_answered(inquiry, false);
        next = next || !err ? next : b->unasked; /* it may have queued itself again */
    }
}

void omq_retained_ask(struct omq_subscription *sub) {
    if (!sub->feed)
        return;
    omq_inquiry_new(sub, (struct omq_question){.kind = OMQ_ASK_RETAINED});
    omq_outbox_overlay(sub);
    omq_inquiry_pump(sub->session->broker);
}

void omq_retained_give(struct omq_subscription *sub, const struct omq_message *message) {
    struct omq_broker *b = sub->session->broker;
    if (!omq_topic_matches(omq_selector_filter(sub->selector), message->topic) ||
        !omq_set_add(&sub->inquiry->given, message->topic))
        return;
    /* An erasure, or a value that fails the condition, still hides the topic's older value. */
    if (message->payload.len == 0 || !omq_subscription_matches(sub, message))
        return;
    struct omq_parcel *parcel = omq_parcel_new(b, message);
    omq_queue_push(sub->session, omq_route_entry(sub, parcel, true));
    omq_parcel_drop(b, parcel);
}
