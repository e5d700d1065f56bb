/* The network that the broker calls. It only keeps some room for the rekeyer's own use. */
#include "access/rekey/internal.h"

#define RESERVED 4 /* subscriptions, and as many lookups */

static const struct omq_network *inner(void *ctx) {
    return &((struct omq_rekey *)ctx)->network;
}

static void wake(void *ctx) {
    inner(ctx)->wake(inner(ctx)->ctx);
}

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query, omq_time since,
                              omq_time now) {
    struct omq_rekey *k = ctx;
    if (k->subscriptions == OMQ_NETWORK_MAX_SUBSCRIPTIONS - RESERVED)
        return OMQ_ERR_LIMIT;
    enum omq_err err = k->network.subscribe(k->network.ctx, id, query, since, now);
    k->subscriptions += err == OMQ_OK;
    return err;
}

static void unsubscribe(void *ctx, uint64_t id) {
    struct omq_rekey *k = ctx;
    k->subscriptions--;
    k->network.unsubscribe(k->network.ctx, id);
}

static struct omq_cursor head(void *ctx) {
    return inner(ctx)->head(inner(ctx)->ctx);
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_lookup_request *lookup) {
    struct omq_rekey *k = ctx;
    if (k->lookups == OMQ_NETWORK_MAX_LOOKUPS - RESERVED)
        return OMQ_ERR_FULL;
    if (lookup->kind == OMQ_ASK_HISTORY)
        id |= OMQ_REKEY_HISTORY_ID;
    enum omq_err err = k->network.ask(k->network.ctx, id, lookup);
    k->lookups += err == OMQ_OK;
    return err;
}

static void forget(void *ctx, uint64_t id) {
    struct omq_rekey *k = ctx;
    k->lookups--;
    k->network.forget(k->network.ctx, id);
    k->network.forget(k->network.ctx, id | OMQ_REKEY_HISTORY_ID);
}

static void set_paused(void *ctx, bool paused) {
    inner(ctx)->pause(inner(ctx)->ctx, paused);
}

static size_t max_event(void *ctx) {
    return inner(ctx)->max_event(inner(ctx)->ctx);
}

struct omq_network omq_rekey_start(struct omq_rekey *k, struct omq_network network) {
    k->network = network;
    omq_rekey_begin(k);
    return (struct omq_network){
        .ctx = k,
        .wake = wake,
        .subscribe = subscribe,
        .unsubscribe = unsubscribe,
        .head = head,
        .ask = ask,
        .forget = forget,
        .pause = set_paused,
        .max_event = max_event,
    };
}
