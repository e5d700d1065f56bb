#include <stdlib.h>
#include <string.h>

#include "core/tree/node.h"

#define MAX_PENDING 4096
#define MAX_PENDING_BYTES (4 * OMQ_MIB)
#define MAX_TAILS 65536

struct pending {
    uint64_t serial;
    uint8_t ref[OMQ_ID_LEN];
    struct omq_tree_parcel parcel; /* empty if the submission was unusable */
};

/* Our last event with one set of tokens. Whoever matches the next one matched this one too. */
struct omq_tree_topic_tail {
    uint8_t tokens[OMQ_HASH_LEN];
    uint8_t ref[OMQ_ID_LEN];
    omq_time at;
    UT_hash_handle hh;
};

static void drop_tail(struct omq_tree_publisher *p, struct omq_tree_topic_tail *tail) {
    HASH_DEL(p->tails, tail);
    free(tail);
}

static void chain(struct omq_tree *t, struct pending *pending) {
    struct omq_tree_publisher *p = &t->publisher;
    while (p->tails &&
           (t->now - p->tails->at > OMQ_TREE_CHAIN_TIME || HASH_COUNT(p->tails) > MAX_TAILS))
        drop_tail(p, p->tails);
    struct omq_tree_topic_tail *tail = omq_alloc(1, sizeof *tail), *previous;
    omq_sha256(tail->tokens, pending->parcel.event.tokens);
    memcpy(tail->ref, pending->ref, OMQ_ID_LEN);
    tail->at = t->now;
    HASH_FIND(hh, p->tails, tail->tokens, OMQ_HASH_LEN, previous);
    if (previous) {
        memcpy(pending->parcel.after, previous->ref, OMQ_ID_LEN);
        drop_tail(p, previous);
    }
    HASH_ADD(hh, p->tails, tokens, OMQ_HASH_LEN, tail);
}

static bool take_next(struct omq_tree *t) {
    const struct omq_network_listener *listener = &t->config.listener;
    struct omq_tree_publisher *p = &t->publisher;
    struct omq_tree_parcel parcel = {0};
    struct omq_bytes submission;
    uint64_t serial;
    if (p->outbox_empty || p->pending.len >= MAX_PENDING || p->pending_bytes >= MAX_PENDING_BYTES)
        return false;
    p->outbox_empty = true; /* first, since the listener may wake us */
    if (!listener->next(listener->ctx, &serial, &submission))
        return false;
    p->outbox_empty = false;
    struct pending *pending = omq_alloc(1, sizeof *pending);
    pending->serial = serial;
    omq_deque_push(&p->pending, pending);
    /* The retain key stays here: every member that saw it could use it. */
    if (omq_event_parse_submission(&parcel.event, submission) != OMQ_OK ||
        parcel.event.whole.len > omq_tree_max_sealed()) {
        t->counters.dropped++;
        return true;
    }
    if (parcel.event.flags & OMQ_EVENT_RETAIN)
        parcel.clock = omq_tree_retained_tick(t, parcel.event.slot);
    omq_tree_parcel_copy(&pending->parcel, &parcel);
    omq_tree_parcel_ref(pending->ref, &parcel);
    p->pending_bytes += parcel.event.whole.len;
    chain(t, pending);
    omq_tree_inbox_ignore(t, pending->ref);
    omq_tree_retained_note(t, &pending->parcel);
    return true;
}

static bool is_usable(const struct pending *pending) {
    return pending->parcel.event.whole.len > 0;
}

static void skip_unusable(struct omq_tree_publisher *p) {
    while (p->taken < p->handed && !is_usable(omq_deque_at(&p->pending, p->taken)))
        p->taken++;
}

static void hand_over(struct omq_tree *t) {
    struct omq_tree_publisher *p = &t->publisher;
    if (p->outbox_empty && p->handed == p->pending.len)
        return;
    if (p->handed == 0)
        p->to = omq_tree_forward_first_hop(t);
    while (p->to && !p->to->doomed && omq_tree_links_has_room(t, p->to) &&
           (p->handed < p->pending.len || take_next(t))) {
        const struct pending *pending = omq_deque_at(&p->pending, p->handed++);
        if (is_usable(pending))
            omq_tree_forward_hand(t, &pending->parcel, p->to);
    }
    skip_unusable(p);
}

static uint64_t drop_oldest(struct omq_tree_publisher *p) {
    struct pending *pending = omq_deque_pop(&p->pending);
    uint64_t serial = pending->serial;
    p->pending_bytes -= pending->parcel.event.whole.len;
    omq_tree_parcel_free(&pending->parcel);
    free(pending);
    return serial;
}

void omq_tree_publish_work(struct omq_tree *t) {
    struct omq_tree_publisher *p = &t->publisher;
    /* A retained write must first see the clocks of the values that it replaces. */
    if (t->retained.synced)
        hand_over(t);
    if (p->taken == 0)
        return;
    uint64_t serial = 0;
    for (; p->taken > 0; p->taken--, p->handed--)
        serial = drop_oldest(p);
    t->woken = true;
    t->config.listener.committed(t->config.listener.ctx, serial, t->config.cursor);
}

enum omq_err omq_tree_publish_receive(struct omq_tree *t, struct omq_tree_peer *from,
                                      const struct omq_tree_frame *frame) {
    struct omq_tree_publisher *p = &t->publisher;
    if (from != p->to || p->taken == p->handed)
        return OMQ_OK;
    const struct pending *pending = omq_deque_at(&p->pending, p->taken);
    if (memcmp(pending->ref, frame->id, OMQ_ID_LEN) == 0) {
        omq_tree_forward_taken(t, pending->ref, from);
        p->taken++;
        skip_unusable(p);
    }
    return OMQ_OK;
}

void omq_tree_publish_lost(struct omq_tree *t, const struct omq_tree_peer *peer) {
    struct omq_tree_publisher *p = &t->publisher;
    if (p->to == peer) {
        p->to = NULL;
        p->handed = p->taken;
    }
}

void omq_tree_publish_free(struct omq_tree *t) {
    struct omq_tree_publisher *p = &t->publisher;
    while (p->pending.len > 0)
        drop_oldest(p);
    while (p->tails)
        drop_tail(p, p->tails);
    omq_deque_free(&p->pending);
}
