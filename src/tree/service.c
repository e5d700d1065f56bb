#include "tree/service.h"

#include "tree/inbox.h"
#include "tree/members.h"
#include "tree/publish.h"
#include "tree/retained.h"
#include "tree/subscriptions.h"

/* There is no log. Positions count this node's deliveries, across restarts. */
#define LOCAL_LOG 1

struct lookup {
    uint64_t id;
    struct omq_buf bytes;
    struct omq_query query;
    uint64_t passed; /* how far the answer has got */
    bool forgotten;
};

static void wake(void *ctx) {
    struct omq_tree *t = ctx;
    t->woken = true;
    omq_wake(t->config.waker);
}

static void on_outbox(void *ctx) {
    struct omq_tree *t = ctx;
    t->publisher->outbox_empty = false;
    wake(t);
}

static omq_time clock_now(const struct omq_tree *t) {
    return OMQ_MAX(t->now, t->config.clock.now(t->config.clock.ctx));
}

/* The broker's times are UTC, which may have stepped since, or may be another member's. So what
 * began earlier than now gets the whole window, and the broker drops the repeats. */
static omq_time window_start(const struct omq_tree *t) {
    return omq_time_since(clock_now(t), OMQ_TREE_WINDOW);
}

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query,
                              struct omq_feed_name feed, omq_time since, omq_time now) {
    struct omq_tree *t = ctx;
    (void)feed;
    (void)now;
    /* Only the last minute was kept while this node was down. */
    if (since != 0 && t->now == t->started)
        t->inbox->gap = true;
    wake(t);
    return omq_tree_subscriptions_subscribe(t, id, query, since ? window_start(t) : clock_now(t));
}

static void rewind_to(void *ctx, struct omq_cursor to, omq_time since, omq_time now) {
    struct omq_tree *t = ctx;
    (void)to, (void)since, (void)now;
    omq_tree_subscriptions_backdate(t, window_start(t));
    omq_tree_inbox_replay(t);
    wake(t);
}

static void unsubscribe(void *ctx, uint64_t id) {
    omq_tree_subscriptions_unsubscribe(ctx, id);
    wake(ctx);
}

static struct omq_cursor head(void *ctx) {
    const struct omq_tree *t = ctx;
    return (struct omq_cursor){LOCAL_LOG, t->config.cursor.position + t->inbox->ready.len};
}

static void free_lookup(struct lookup *lookup) {
    omq_buf_free(&lookup->bytes);
    free(lookup);
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_lookup_request *asked) {
    struct omq_tree *t = ctx;
    if (asked->kind != OMQ_ASK_RETAINED)
        return OMQ_ERR_DENIED;
    if (t->service->lookups.len >= OMQ_NETWORK_MAX_LOOKUPS)
        return OMQ_ERR_FULL;
    struct lookup *lookup = omq_alloc(1, sizeof *lookup);
    lookup->id = id;
    omq_buf_put(&lookup->bytes, asked->query.data, asked->query.len);
    if (omq_query_parse(&lookup->query, omq_buf_view(&lookup->bytes)) != OMQ_OK) {
        free_lookup(lookup);
        return OMQ_ERR_MALFORMED;
    }
    omq_deque_push(&t->service->lookups, lookup);
    wake(t);
    return OMQ_OK;
}

/* The first lookup may be in the middle of its answer, so it is only marked. */
static void forget(void *ctx, uint64_t id) {
    struct omq_deque *lookups = &((struct omq_tree *)ctx)->service->lookups;
    for (size_t i = 0, len = lookups->len; i < len; i++) {
        struct lookup *lookup = omq_deque_pop(lookups);
        lookup->forgotten = lookup->forgotten || lookup->id == id;
        if (lookup->forgotten && i > 0)
            free_lookup(lookup);
        else
            omq_deque_push(lookups, lookup);
    }
}

static void set_paused(void *ctx, bool paused) {
    struct omq_tree *t = ctx;
    t->inbox->paused = paused;
    wake(t);
}

static size_t max_event(void *ctx) {
    (void)ctx;
    return OMQ_TREE_MAX_PAYLOAD;
}

struct omq_network omq_tree_network(struct omq_tree *t) {
    return (struct omq_network){.ctx = t,
                                .subscribe = subscribe,
                                .unsubscribe = unsubscribe,
                                .head = head,
                                .ask = ask,
                                .forget = forget,
                                .pause = set_paused,
                                .max_event = max_event,
                                .rewind = rewind_to};
}

void omq_tree_service_start(struct omq_tree *t) {
    t->config.outbox->network = (struct omq_waker){.ctx = t, .wake = on_outbox};
    t->service->new_log = t->config.cursor.log != LOCAL_LOG;
    if (t->service->new_log)
        t->config.cursor = (struct omq_cursor){LOCAL_LOG, 1};
}

bool omq_tree_service_is_synced(const struct omq_tree *t) {
    return t->retained->synced || t->members->len == 0;
}

/* A value that waits for its turn in the inbox is left out: it is about to come as an event.
 * False if a pause cut the answer short; it goes on from there. */
static bool answer(struct omq_tree *t, struct lookup *lookup) {
    const struct omq_network_listener *listener = &t->config.listener;
    while (!lookup->forgotten) {
        if (t->inbox->paused)
            return false;
        const struct omq_tree_value *value =
            omq_tree_retained_answer(t, &lookup->query, &lookup->passed);
        if (!value)
            break;
        if (!omq_tree_inbox_is_waiting(t, value->ref))
            listener->answer(listener->ctx, lookup->id, t->config.cursor.position,
                             value->envelope.event.whole);
    }
    if (!lookup->forgotten)
        listener->answered(listener->ctx, lookup->id, true);
    return true;
}

void omq_tree_service_work(struct omq_tree *t) {
    struct omq_deque *lookups = &t->service->lookups;
    if (t->service->new_log) {
        t->service->new_log = false;
        t->config.listener.advanced(t->config.listener.ctx, t->config.cursor);
    }
    omq_tree_publish_work(t);
    omq_tree_inbox_work(t);
    while (lookups->len > 0 && !t->inbox->paused && omq_tree_service_is_synced(t) &&
           answer(t, omq_deque_at(lookups, 0)))
        free_lookup(omq_deque_pop(lookups));
}

void omq_tree_service_free(struct omq_tree *t) {
    while (t->service->lookups.len > 0)
        free_lookup(omq_deque_pop(&t->service->lookups));
    omq_deque_free(&t->service->lookups);
}
