#include <stdlib.h>
#include <string.h>

#include "tree/node.h"

#define MAX_TAILS 65536

struct pending {
    uint64_t serial;
    bool taken;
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

static void chain(struct omq_tree *t, struct omq_tree_envelope *envelope, const uint8_t *ref) {
    struct omq_tree_publisher *p = &t->publisher;
    while (p->tails &&
           (t->now - p->tails->at > OMQ_TREE_CHAIN_TIME || HASH_COUNT(p->tails) > MAX_TAILS))
        drop_tail(p, p->tails);
    struct omq_tree_topic_tail *tail = omq_alloc(1, sizeof *tail), *previous;
    omq_sha256(tail->tokens, envelope->event.tokens);
    memcpy(tail->ref, ref, OMQ_ID_LEN);
    tail->at = t->now;
    HASH_FIND(hh, p->tails, tail->tokens, OMQ_HASH_LEN, previous);
    if (previous) {
        memcpy(envelope->after, previous->ref, OMQ_ID_LEN);
        drop_tail(p, previous);
    }
    HASH_ADD(hh, p->tails, tokens, OMQ_HASH_LEN, tail);
}

static bool take_next(struct omq_tree *t, struct omq_tree_peer *to) {
    const struct omq_network_listener *listener = &t->config.listener;
    struct omq_tree_publisher *p = &t->publisher;
    struct omq_tree_envelope envelope = {0};
    struct omq_buf stamped = {0};
    struct omq_bytes submission;
    uint64_t serial;
    uint8_t ref[OMQ_ID_LEN];
    p->outbox_empty = true; /* first, since the listener may wake us */
    if (!listener->next(listener->ctx, &serial, &submission))
        return false;
    p->outbox_empty = false;
    struct pending *pending = omq_alloc(1, sizeof *pending);
    pending->serial = serial;
    omq_deque_push(&p->pending, pending);
    /* The retain key stays here: every member that saw it could use it. */
    if (omq_event_parse_submission(&envelope.event, submission) != OMQ_OK ||
        envelope.event.whole.len > omq_tree_max_sealed()) {
        t->counters.dropped++;
        pending->taken = true;
        return true;
    }
    if (omq_tree_retained_finish_move(t, &envelope.event) ||
        omq_tree_retained_is_outdated(t, &envelope.event, submission)) {
        pending->taken = true;
        return true;
    }
    if (envelope.event.flags & OMQ_EVENT_RETAIN)
        omq_tree_retained_tick(t, &envelope, submission, &stamped);
    /* A move is no new event: none waits for it, and it comes back to us as it spreads. */
    if (!omq_event_move(&envelope.event, NULL)) {
        omq_tree_envelope_ref(ref, &envelope);
        chain(t, &envelope, ref);
        omq_tree_inbox_ignore(t, ref);
    }
    omq_tree_retained_note(t, &envelope);
    omq_tree_handover_add(t, omq_tree_window_keep(&t->window, &envelope, omq_tree_own_way, t->now),
                          to, &pending->taken);
    omq_buf_free(&stamped);
    return true;
}

static void hand_over(struct omq_tree *t) {
    while (!t->publisher.outbox_empty) {
        struct omq_tree_peer *to = omq_tree_handover_next_hop(t, omq_tree_own_way, 1);
        if (!to || !omq_tree_handover_has_room(t, to) || !take_next(t, to))
            return;
    }
}

void omq_tree_publish_work(struct omq_tree *t) {
    struct omq_deque *queue = &t->publisher.pending;
    /* A retained write must first see the clocks of the values that it replaces. */
    if (t->retained.synced && t->handover.ready)
        hand_over(t);
    uint64_t serial = 0;
    for (struct pending *oldest; (oldest = omq_deque_at(queue, 0)) != NULL && oldest->taken;) {
        serial = oldest->serial;
        free(omq_deque_pop(queue));
    }
    if (serial == 0)
        return;
    t->woken = true;
    t->config.listener.committed(t->config.listener.ctx, serial, t->config.cursor);
}

void omq_tree_publish_free(struct omq_tree *t) {
    struct omq_tree_publisher *p = &t->publisher;
    while (p->tails)
        drop_tail(p, p->tails);
    omq_deque_free_all(&p->pending);
}
