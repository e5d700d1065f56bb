/* The mix client as event/network.h presents it to the broker. */
#include "mixnet/client/state.h"

/* Changes pile up while the network is away; past this it is shorter to start a new mailbox. */
#define MAX_CHANGES (2 * (OMQ_NETWORK_MAX_SUBSCRIPTIONS + OMQ_NETWORK_MAX_LOOKUPS))

static enum omq_err add_subscription(struct omq_mix_client *c,
                                     const struct omq_mailbox_subscription *sub) {
    struct omq_query parsed;
    enum omq_err err = omq_query_parse(&parsed, sub->change.query);
    if (!err)
        omq_subscriptions_add(&c->subscriptions, sub);
    c->must_reopen |= c->subscriptions.changes.len > MAX_CHANGES;
    omq_wake(c->config.waker);
    return err;
}

/* A restored subscription resumes from the cursor, and a new one starts at the head. If that is old
 * news, it also says how long ago it was made, which no step of either clock can change. */
static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query, omq_time since,
                              omq_time now) {
    struct omq_mix_client *c = ctx;
    struct omq_mailbox_subscription sub = {
        .key = {id, false},
        .change = {OMQ_CHANGE_SUBSCRIBE, c->told.cursor, 0, query},
        .floor = c->inbox.cursor.position};
    if (c->subscriptions.count[0] >= OMQ_NETWORK_MAX_SUBSCRIPTIONS)
        return OMQ_ERR_LIMIT;
    if (c->config.observer.see)
        omq_observer_query(c->config.observer, (struct omq_observation){now}, query);
    if (since == 0) {
        omq_time told_at = c->subscriptions.clock.ours;
        sub.change.subject = c->told.head;
        sub.floor = c->inbox.head;
        sub.made = omq_replies_elapsed(c, now);
        sub.timed = !told_at || omq_time_since(sub.made, told_at) >= omq_mix_client_silence(c);
    }
    return add_subscription(c, &sub);
}

static void unsubscribe(void *ctx, uint64_t id) {
    struct omq_mix_client *c = ctx;
    omq_subscriptions_cancel(&c->subscriptions, (struct omq_subscription_key){id, false});
    /* The cancel would wait behind the very change that the matcher has no room for. */
    c->must_reopen |= c->status.full && c->subscriptions.barriers.len > 0;
    omq_wake(c->config.waker);
}

static struct omq_cursor head(void *ctx) {
    const struct omq_mix_client *c = ctx;
    return (struct omq_cursor){c->inbox.cursor.log, c->inbox.head};
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_lookup_request *lookup) {
    struct omq_mix_client *c = ctx;
    struct omq_mailbox_subscription sub = {.key = {id, true},
                                           .change = {OMQ_CHANGE_RETAINED, 0, 0, lookup->query}};
    if (c->subscriptions.count[1] >= OMQ_NETWORK_MAX_LOOKUPS)
        return OMQ_ERR_FULL;
    if (lookup->kind == OMQ_ASK_HISTORY) {
        sub.change.kind = OMQ_CHANGE_HISTORY;
        sub.change.subject = omq_load_u64(lookup->after);
        sub.change.since = lookup->since - lookup->since % OMQ_SECOND;
    }
    return add_subscription(c, &sub);
}

static void forget(void *ctx, uint64_t id) {
    struct omq_mix_client *c = ctx;
    omq_subscriptions_cancel(&c->subscriptions, (struct omq_subscription_key){id, true});
    omq_wake(c->config.waker);
}

static void set_paused(void *ctx, bool paused) {
    struct omq_mix_client *c = ctx;
    c->resumed = !paused && (c->resumed || c->inbox.paused);
    c->inbox.paused = paused;
    omq_wake(c->config.waker);
}

static size_t max_event(void *ctx) {
    const struct omq_mix_client *c = ctx;
    return c->params.max_event;
}

static void rewind_to(void *ctx, struct omq_cursor to, omq_time since, omq_time now) {
    struct omq_mix_client *c = ctx;
    uint64_t shared = to.log == c->view.forked_from ? omq_log_view_resume(&c->view, to) : 0;
    uint64_t position = to.log == c->inbox.cursor.log ? to.position : shared;
    (void)since, (void)now;
    c->inbox.cursor.position = OMQ_MIN(position, c->inbox.cursor.position);
    c->inbox.broken = true;
    omq_subscriptions_rewind(&c->subscriptions, c->inbox.cursor.position);
    omq_wake(c->config.waker);
}

struct omq_network omq_mix_client_network(struct omq_mix_client *c) {
    return (struct omq_network){.ctx = c,
                                .subscribe = subscribe,
                                .unsubscribe = unsubscribe,
                                .head = head,
                                .ask = ask,
                                .forget = forget,
                                .pause = set_paused,
                                .max_event = max_event,
                                .rewind = rewind_to};
}
