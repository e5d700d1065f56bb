/* Questions to the network: for retained values, and for history. */
#include "broker/internal.h"

static bool is_history(const struct omq_inquiry *inquiry) {
    return inquiry->question.kind == OMQ_ASK_HISTORY;
}

/* A question goes through the generations of a space's keys in turn, where 0 is the one in force.
 * History starts with the oldest. Retained values start with the newest, which hide the rest. */
static uint32_t first_generation(const struct omq_inquiry *inquiry) {
    const struct omq_space *space = inquiry->broker->space;
    return is_history(inquiry) ? omq_space_next_past(space, 0, inquiry->question.since) : 0;
}

static bool next_generation(const struct omq_inquiry *inquiry, bool complete, uint32_t *next) {
    const struct omq_space *space = inquiry->broker->space;
    if (is_history(inquiry)) {
        *next = omq_space_next_past(space, inquiry->past, inquiry->question.since);
        return inquiry->past != 0;
    }
    *next = omq_space_next_unmoved(space, inquiry->past);
    return *next != 0 && (complete || inquiry->past != 0);
}

static void ask_again(struct omq_inquiry *inquiry, uint32_t past) {
    struct omq_broker *b = inquiry->broker;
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
        inquiry->past = first_generation(inquiry);
        if (!is_history(inquiry) && inquiry->subscription)
            omq_outbox_overlay(inquiry->subscription);
        if (inquiry->asked) {
            b->network.forget(b->network.ctx, inquiry->id);
            ask_again(inquiry, inquiry->past);
        }
    }
    omq_inquiry_pump(b);
}

static struct omq_inquiry *make(struct omq_broker *b, const struct omq_selector *selector,
                                struct omq_question question) {
    struct omq_inquiry *inquiry = omq_alloc(1, sizeof *inquiry);
    inquiry->id = ++b->last_id;
    inquiry->broker = b;
    inquiry->selector = selector;
    inquiry->question = question;
    inquiry->past = first_generation(inquiry);
    HASH_ADD(hh, b->inquiries, id, sizeof inquiry->id, inquiry);
    DL_APPEND(b->unasked, inquiry);
    return inquiry;
}

struct omq_inquiry *omq_inquiry_new(struct omq_subscription *sub, struct omq_question question) {
    sub->inquiry = make(sub->session->broker, sub->selector, question);
    sub->inquiry->subscription = sub;
    return sub->inquiry;
}

void omq_inquiry_for_wills(struct omq_will_topic *topic) {
    topic->inquiry =
        make(topic->broker, topic->selector, (struct omq_question){.kind = OMQ_ASK_RETAINED});
    topic->inquiry->will_topic = topic;
}

static void release(struct omq_inquiry *inquiry) {
    struct omq_broker *b = inquiry->broker;
    if (!inquiry->asked)
        DL_DELETE(b->unasked, inquiry);
    HASH_DEL(b->inquiries, inquiry);
    if (inquiry->will_topic)
        inquiry->will_topic->inquiry = NULL;
    else
        inquiry->subscription->inquiry = NULL;
    free(inquiry);
}

void omq_inquiry_free(struct omq_inquiry *inquiry) {
    if (!inquiry)
        return;
    struct omq_broker *b = inquiry->broker;
    if (inquiry->asked && b->started)
        b->network.forget(b->network.ctx, inquiry->id);
    release(inquiry);
}

struct omq_inquiry *omq_inquiry_find(const struct omq_broker *b, uint64_t id) {
    struct omq_inquiry *inquiry;
    HASH_FIND(hh, b->inquiries, &id, sizeof id, inquiry);
    return inquiry;
}

void omq_inquiry_answer(struct omq_inquiry *inquiry, uint64_t position,
                        const struct omq_message *message) {
    if (inquiry->question.kind == OMQ_ASK_HISTORY)
        omq_history_answer(inquiry, position, message);
    else if (message->retain && inquiry->will_topic)
        omq_will_topic_answer(inquiry->will_topic, position, message);
    else if (message->retain)
        omq_retained_give(inquiry->subscription, message);
}

void omq_inquiry_give_all(struct omq_broker *b, const struct omq_message *value) {
    for (struct omq_inquiry *inquiry = b->inquiries; inquiry; inquiry = inquiry->hh.next)
        if (!is_history(inquiry))
            omq_inquiry_answer(inquiry, 0, value);
}

void omq_inquiry_answered(struct omq_inquiry *inquiry, bool complete) {
    struct omq_subscription *sub = inquiry->subscription;
    struct omq_will_topic *will_topic = inquiry->will_topic;
    bool history = is_history(inquiry);
    uint32_t next;
    if (next_generation(inquiry, complete, &next)) {
        ask_again(inquiry, next);
        return;
    }
    complete = complete || inquiry->past != 0;
    release(inquiry);
    if (will_topic)
        omq_will_topic_answered(will_topic);
    else if (history)
        omq_history_answered(sub->session, complete);
    else
        omq_retained_answered(sub, complete);
}

enum omq_err omq_inquiry_put(struct omq_broker *b, const struct omq_selector *selector, uint64_t id,
                             struct omq_question question, uint32_t past) {
    struct omq_buf query = {0};
    enum omq_err err = omq_selector_query_past(&query, selector, b->space, past, NULL);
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
            omq_inquiry_put(b, inquiry->selector, inquiry->id, inquiry->question, inquiry->past);
        if (err == OMQ_ERR_FULL)
            return;
        DL_DELETE(b->unasked, inquiry);
        inquiry->asked = true;
        if (err)
            omq_inquiry_answered(inquiry, false);
        next = next || !err ? next : b->unasked; /* it may have queued itself again */
    }
}
