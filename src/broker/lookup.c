/* Lookups to the network: for retained values, and for history. */
#include "broker/internal.h"

static bool is_history(const struct omq_lookup *lookup) {
    return lookup->request.kind == OMQ_ASK_HISTORY;
}

/* A lookup goes through the generations of a space's keys in turn, where 0 is the one in force.
 * History starts with the oldest. Retained values start with the newest, which hide the rest. */
static uint32_t first_generation(const struct omq_lookup *lookup) {
    const struct omq_space *space = lookup->broker->space;
    return is_history(lookup) ? omq_space_next_past(space, 0, lookup->request.since) : 0;
}

static bool next_generation(const struct omq_lookup *lookup, bool complete, uint32_t *next) {
    const struct omq_space *space = lookup->broker->space;
    if (is_history(lookup)) {
        *next = omq_space_next_past(space, lookup->past, lookup->request.since);
        return lookup->past != 0;
    }
    *next = omq_space_next_unmoved(space, lookup->past);
    return *next != 0 && (complete || lookup->past != 0);
}

static uint64_t new_id(const struct omq_lookup *lookup) {
    return ++lookup->broker->last_id | (is_history(lookup) ? OMQ_HISTORY_ID : 0);
}

static void ask_again(struct omq_lookup *lookup, uint32_t past) {
    struct omq_broker *b = lookup->broker;
    HASH_DEL(b->lookups, lookup);
    b->asked -= lookup->asked;
    lookup->id = new_id(lookup);
    lookup->past = past;
    lookup->asked = false;
    HASH_ADD(hh, b->lookups, id, sizeof lookup->id, lookup);
    DL_APPEND(b->unasked, lookup);
}

void omq_lookup_repeat_all(struct omq_broker *b) {
    uint64_t last = b->last_id;
    struct omq_lookup *lookup, *next;
    HASH_ITER(hh, b->lookups, lookup, next) {
        if ((lookup->id & ~OMQ_HISTORY_ID) > last)
            break;
        lookup->past = first_generation(lookup);
        if (!is_history(lookup) && lookup->subscription)
            omq_outbox_overlay(lookup->subscription);
        if (lookup->asked) {
            b->network.forget(b->network.ctx, lookup->id);
            ask_again(lookup, lookup->past);
        }
    }
    omq_lookup_pump(b);
}

static struct omq_lookup *make(struct omq_broker *b, const struct omq_selector *selector,
                               struct omq_lookup_request request) {
    struct omq_lookup *lookup = omq_alloc(1, sizeof *lookup);
    lookup->broker = b;
    lookup->selector = selector;
    lookup->request = request;
    lookup->id = new_id(lookup);
    lookup->past = first_generation(lookup);
    HASH_ADD(hh, b->lookups, id, sizeof lookup->id, lookup);
    DL_APPEND(b->unasked, lookup);
    return lookup;
}

struct omq_lookup *omq_lookup_new(struct omq_subscription *sub, struct omq_lookup_request request) {
    sub->lookup = make(sub->session->broker, sub->selector, request);
    sub->lookup->subscription = sub;
    return sub->lookup;
}

void omq_lookup_for_wills(struct omq_will_topic *topic) {
    topic->lookup =
        make(topic->broker, topic->selector, (struct omq_lookup_request){.kind = OMQ_ASK_RETAINED});
    topic->lookup->will_topic = topic;
}

static void release(struct omq_lookup *lookup) {
    struct omq_broker *b = lookup->broker;
    if (!lookup->asked)
        DL_DELETE(b->unasked, lookup);
    b->asked -= lookup->asked;
    HASH_DEL(b->lookups, lookup);
    if (lookup->will_topic)
        lookup->will_topic->lookup = NULL;
    else
        lookup->subscription->lookup = NULL;
    free(lookup);
}

void omq_lookup_free(struct omq_lookup *lookup) {
    if (!lookup)
        return;
    struct omq_broker *b = lookup->broker;
    if (lookup->asked && b->started)
        b->network.forget(b->network.ctx, lookup->id);
    release(lookup);
}

struct omq_lookup *omq_lookup_find(const struct omq_broker *b, uint64_t id) {
    struct omq_lookup *lookup;
    HASH_FIND(hh, b->lookups, &id, sizeof id, lookup);
    return lookup;
}

void omq_lookup_answer(struct omq_lookup *lookup, uint64_t position,
                       const struct omq_message *message) {
    if (lookup->request.kind == OMQ_ASK_HISTORY)
        omq_history_answer(lookup, position, message);
    else if (message->retain && lookup->will_topic)
        omq_will_topic_answer(lookup->will_topic, position, message);
    else if (message->retain)
        omq_retained_give(lookup->subscription, message);
}

void omq_lookup_give_all(struct omq_broker *b, const struct omq_message *value) {
    for (struct omq_lookup *lookup = b->lookups; lookup; lookup = lookup->hh.next)
        if (!is_history(lookup))
            omq_lookup_answer(lookup, 0, value);
}

void omq_lookup_answered(struct omq_lookup *lookup, bool complete) {
    struct omq_subscription *sub = lookup->subscription;
    struct omq_will_topic *will_topic = lookup->will_topic;
    bool history = is_history(lookup);
    uint32_t next;
    if (next_generation(lookup, complete, &next)) {
        ask_again(lookup, next);
        return;
    }
    complete = complete || lookup->past != 0;
    release(lookup);
    if (will_topic)
        omq_will_topic_answered(will_topic);
    else if (history)
        omq_history_answered(sub->session, complete);
    else
        omq_retained_answered(sub, complete);
}

enum omq_err omq_lookup_put(struct omq_broker *b, const struct omq_selector *selector, uint64_t id,
                            struct omq_lookup_request request, uint32_t past) {
    struct omq_buf query = {0};
    enum omq_err err = omq_selector_query_past(&query, selector, b->space, past, NULL);
    request.query = omq_buf_view(&query);
    if (!err && b->outbox.rekeyer.ctx && b->asked >= OMQ_NETWORK_MAX_LOOKUPS - OMQ_REKEY_RESERVED)
        err = OMQ_ERR_FULL;
    if (!err)
        err = b->network.ask(b->network.ctx, id, &request);
    omq_buf_free(&query);
    return err;
}

void omq_lookup_pump(struct omq_broker *b) {
    for (struct omq_lookup *lookup = b->unasked, *next; lookup; lookup = next) {
        next = lookup->next;
        if (lookup->not_before > b->outbox.committed_serial)
            continue;
        enum omq_err err =
            omq_lookup_put(b, lookup->selector, lookup->id, lookup->request, lookup->past);
        if (err == OMQ_ERR_FULL)
            return;
        DL_DELETE(b->unasked, lookup);
        lookup->asked = true;
        b->asked++;
        if (err)
            omq_lookup_answered(lookup, false);
        next = next || !err ? next : b->unasked; /* it may have queued itself again */
    }
}
