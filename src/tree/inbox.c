#include "tree/inbox.h"

#include "tree/retained.h"
#include "tree/subscriptions.h"
#include "tree/window.h"

/* A copy can be sent again from one window after another, so ids are kept much longer. */
#define SEEN_TIME (10 * OMQ_TREE_WINDOW)
#define MAX_SEEN 262144

struct omq_tree_seen {
    uint8_t ref[OMQ_ID_LEN];
    omq_time at;
    bool own;
    UT_hash_handle hh;
};

struct omq_tree_held {
    uint8_t ref[OMQ_ID_LEN];
    struct omq_tree_envelope envelope;
    omq_time at;
    bool overdue;
    UT_hash_handle hh, by_after;
};

static const uint8_t no_ref[OMQ_ID_LEN];

static struct omq_tree_seen *find_seen(const struct omq_tree_inbox *inbox, const uint8_t *ref) {
    struct omq_tree_seen *seen;
    HASH_FIND(hh, inbox->seen, ref, OMQ_ID_LEN, seen);
    return seen;
}

static struct omq_tree_held *find_waiting(const struct omq_tree_inbox *inbox, const uint8_t *ref) {
    struct omq_tree_held *held;
    HASH_FIND(hh, inbox->waiting, ref, OMQ_ID_LEN, held);
    return held;
}

static struct omq_tree_held *find_successor(const struct omq_tree_inbox *inbox,
                                            const uint8_t *ref) {
    struct omq_tree_held *held;
    HASH_FIND(by_after, inbox->successors, ref, OMQ_ID_LEN, held);
    return held;
}

static void forget_seen(struct omq_tree_inbox *inbox, omq_time now) {
    while (inbox->seen &&
           (now - inbox->seen->at > SEEN_TIME || HASH_COUNT(inbox->seen) > MAX_SEEN)) {
        struct omq_tree_seen *oldest = inbox->seen;
        HASH_DEL(inbox->seen, oldest);
        free(oldest);
    }
}

static bool see(struct omq_tree *t, const uint8_t *ref, bool own) {
    if (find_seen(t->inbox, ref))
        return false;
    struct omq_tree_seen *seen = omq_alloc(1, sizeof *seen);
    memcpy(seen->ref, ref, OMQ_ID_LEN);
    seen->at = t->now;
    seen->own = own;
    HASH_ADD(hh, t->inbox->seen, ref, OMQ_ID_LEN, seen);
    forget_seen(t->inbox, t->now);
    return true;
}

/* Ends the wait of `held`, which may be NULL, and of all that follow from it. */
static void release(struct omq_tree_inbox *inbox, struct omq_tree_held *held) {
    for (; held; held = find_successor(inbox, held->ref)) {
        OMQ_ASSERT(inbox->waiting && inbox->successors);
        HASH_DELETE(hh, inbox->waiting, held);
        HASH_DELETE(by_after, inbox->successors, held);
        omq_deque_push(&inbox->ready, held);
    }
}

static size_t size_of(const struct omq_tree_envelope *envelope) {
    return sizeof(struct omq_tree_held) + envelope->event.whole.len;
}

static void report_gap(struct omq_tree *t) {
    t->inbox->gap = true;
    t->counters.gaps++;
}

/* An old event does not wait: its predecessor may have left every window, and would never come. */
static bool must_wait(const struct omq_tree_inbox *inbox,
                      const struct omq_tree_envelope *envelope) {
    const uint8_t *after = envelope->after;
    if (memcmp(after, no_ref, OMQ_ID_LEN) == 0 || find_successor(inbox, after))
        return false;
    return find_waiting(inbox, after) ||
           (!find_seen(inbox, after) && envelope->age * OMQ_TREE_AGE_UNIT < OMQ_TREE_CHAIN_TIME);
}

/* Ages leave out the time in transit, so an event is never taken for older than it is. */
static bool is_wanted(struct omq_tree *t, const struct omq_tree_envelope *envelope) {
    omq_time published_by = omq_time_since(t->now, envelope->age * OMQ_TREE_AGE_UNIT);
    /* A move is news to a subscription that was answered while it was on its way. */
    if (t->retained->synced && omq_event_move(&envelope->event, NULL))
        published_by = t->now;
    return published_by >= omq_tree_subscriptions_wanted_since(t, &envelope->event);
}

/* Returns true if the event has to wait. */
static bool hold(struct omq_tree *t, const struct omq_tree_envelope *envelope, const uint8_t *ref) {
    struct omq_tree_inbox *inbox = t->inbox;
    if (inbox->bytes + size_of(envelope) > OMQ_TREE_INBOX_BYTES) {
        report_gap(t);
        return false;
    }
    struct omq_tree_held *held = omq_alloc(1, sizeof *held);
    memcpy(held->ref, ref, OMQ_ID_LEN);
    omq_tree_envelope_copy(&held->envelope, envelope);
    held->at = t->now;
    inbox->bytes += size_of(envelope);
    if (!must_wait(inbox, envelope)) {
        omq_deque_push(&inbox->ready, held);
        return false;
    }
    HASH_ADD(hh, inbox->waiting, ref, OMQ_ID_LEN, held);
    HASH_ADD(by_after, inbox->successors, envelope.after, OMQ_ID_LEN, held);
    return true;
}

void omq_tree_inbox_add(struct omq_tree *t, const struct omq_tree_envelope *envelope,
                        const uint8_t ref[static OMQ_ID_LEN]) {
    if (omq_tree_retained_is_void_move(t, &envelope->event))
        return;
    if (find_waiting(t->inbox, ref) || !see(t, ref, false))
        t->counters.duplicates++;
    else if (!is_wanted(t, envelope) || !hold(t, envelope, ref))
        release(t->inbox, find_successor(t->inbox, ref));
}

void omq_tree_inbox_ignore(struct omq_tree *t, const uint8_t ref[static OMQ_ID_LEN]) {
    see(t, ref, true);
}

bool omq_tree_inbox_is_waiting(const struct omq_tree *t, const uint8_t ref[static OMQ_ID_LEN]) {
    return find_waiting(t->inbox, ref) != NULL;
}

static struct omq_tree_envelope aged(const struct omq_tree *t, const struct omq_tree_kept *kept) {
    return omq_tree_envelope_aged(&kept->envelope, t->now - kept->at);
}

/* In two rounds, since the window may have an event more than once. */
void omq_tree_inbox_replay(struct omq_tree *t) {
    for (const struct omq_tree_kept *kept = t->window->events; kept; kept = kept->hh.next) {
        struct omq_tree_envelope envelope = aged(t, kept);
        struct omq_tree_seen *seen = find_seen(t->inbox, kept->key.ref);
        if (is_wanted(t, &envelope) && seen && !seen->own) {
            HASH_DEL(t->inbox->seen, seen);
            free(seen);
        }
    }
    for (const struct omq_tree_kept *kept = t->window->events; kept; kept = kept->hh.next) {
        struct omq_tree_envelope envelope = aged(t, kept);
        if (is_wanted(t, &envelope))
            omq_tree_inbox_add(t, &envelope, kept->key.ref);
    }
}

static void free_held(struct omq_tree_inbox *inbox, struct omq_tree_held *held) {
    inbox->bytes -= size_of(&held->envelope);
    omq_tree_envelope_free(&held->envelope);
    free(held);
}

void omq_tree_inbox_work(struct omq_tree *t) {
    const struct omq_network_listener *listener = &t->config.listener;
    struct omq_tree_inbox *inbox = t->inbox;
    if (inbox->gap) {
        inbox->gap = false;
        listener->gap(listener->ctx);
    }
    while (!inbox->paused && inbox->ready.len > 0) {
        struct omq_tree_held *held = omq_deque_pop(&inbox->ready);
        t->config.cursor.position++;
        listener->deliver(listener->ctx, t->config.cursor, held->envelope.event.whole);
        free_held(inbox, held);
    }
}

/* The first of the waiting events that lead up to `held`. A hostile chain may be a circle. */
static struct omq_tree_held *chain_start(const struct omq_tree_inbox *inbox,
                                         struct omq_tree_held *held) {
    for (;;) {
        struct omq_tree_held *before = find_waiting(inbox, held->envelope.after);
        held->overdue = true;
        if (!before || before->overdue)
            return held;
        held = before;
    }
}

void omq_tree_inbox_housekeeping(struct omq_tree *t) {
    struct omq_tree_inbox *inbox = t->inbox;
    forget_seen(inbox, t->now);
    while (inbox->waiting && t->now - inbox->waiting->at >= t->config.settings.order_wait) {
        report_gap(t);
        release(inbox, chain_start(inbox, inbox->waiting));
    }
}

void omq_tree_inbox_free(struct omq_tree *t) {
    struct omq_tree_inbox *inbox = t->inbox;
    forget_seen(inbox, OMQ_NEVER);
    while (inbox->waiting)
        release(inbox, inbox->waiting);
    while (inbox->ready.len > 0)
        free_held(inbox, omq_deque_pop(&inbox->ready));
    omq_deque_free(&inbox->ready);
}
