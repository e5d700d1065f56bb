/* The carrier as core/network.h presents it to the broker. */
#include "core/carrier/state.h"

/* A start given by time is this much early, for clocks that differ, and is rounded to it. */
#define TIME_MARGIN (10 * OMQ_SECOND)
/* Changes pile up while the network is away; past this it is shorter to start a new mailbox. */
#define MAX_CHANGES (2 * (OMQ_NETWORK_MAX_SUBSCRIPTIONS + OMQ_NETWORK_MAX_QUESTIONS))
#define DEFAULT_MAX_EVENT OMQ_MIB

static void wake(void *ctx) {
    struct omq_carrier *c = ctx;
    c->sender.outbox_empty = false;
}

static enum omq_err add_wish(struct omq_carrier *c, const struct omq_wish *wish) {
    struct omq_query parsed;
    enum omq_err err = omq_query_parse(&parsed, wish->change.query);
    if (!err)
        omq_wishes_add(&c->wishes, wish);
    c->must_reopen |= c->wishes.changes.len > MAX_CHANGES;
    return err;
}

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query, omq_time since,
                              omq_time now) {
    struct omq_carrier *c = ctx;
    bool restored = since != 0;
    bool fresh =
        !restored && c->told.at && omq_time_since(now, c->told.at) < omq_carrier_silence(c);
    omq_time made = omq_time_since(restored ? since : now, TIME_MARGIN) / TIME_MARGIN * TIME_MARGIN;
    if (c->wishes.count[0] >= OMQ_NETWORK_MAX_SUBSCRIPTIONS)
        return OMQ_ERR_LIMIT;
    return add_wish(c,
                    &(struct omq_wish){
                        .key = {id, false},
                        .change = {OMQ_CHANGE_SUBSCRIBE, restored ? c->told.cursor : c->told.head,
                                   fresh ? 0 : made, query},
                        .floor = restored ? c->inbox.cursor.position : c->inbox.head,
                        .made = made,
                    });
}

static void unsubscribe(void *ctx, uint64_t id) {
    struct omq_carrier *c = ctx;
    omq_wishes_cancel(&c->wishes, (struct omq_wish_key){id, false});
    /* The cancel would wait behind the very change that the matcher has no room for. */
    c->must_reopen |= c->status.full && c->wishes.barriers.len > 0;
}

static struct omq_cursor head(void *ctx) {
    const struct omq_carrier *c = ctx;
    return (struct omq_cursor){c->inbox.cursor.log, c->inbox.head};
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_question *question) {
    struct omq_carrier *c = ctx;
    struct omq_wish wish = {.key = {id, true},
                            .change = {OMQ_CHANGE_RETAINED, 0, 0, question->query}};
    if (c->wishes.count[1] >= OMQ_NETWORK_MAX_QUESTIONS)
        return OMQ_ERR_FULL;
    if (question->kind == OMQ_ASK_HISTORY) {
        wish.change.kind = OMQ_CHANGE_HISTORY;
        wish.change.subject = omq_load_u64(question->after);
        wish.change.since = question->since - question->since % OMQ_SECOND;
    }
    return add_wish(c, &wish);
}

static void forget(void *ctx, uint64_t id) {
    struct omq_carrier *c = ctx;
    omq_wishes_cancel(&c->wishes, (struct omq_wish_key){id, true});
}

static void set_paused(void *ctx, bool paused) {
    struct omq_carrier *c = ctx;
    c->resumed = !paused && (c->resumed || c->inbox.paused);
    c->inbox.paused = paused;
}

static size_t max_event(void *ctx) {
    const struct omq_carrier *c = ctx;
    return c->params.max_event ? c->params.max_event : DEFAULT_MAX_EVENT;
}

static void rewind_to(void *ctx, struct omq_cursor to, omq_time since, omq_time now) {
    struct omq_carrier *c = ctx;
    uint64_t position = to.log == c->inbox.cursor.log ? to.position : 0;
    (void)since, (void)now;
    c->inbox.cursor.position = OMQ_MIN(position, c->inbox.cursor.position);
    c->inbox.broken = true;
    omq_wishes_rewind(&c->wishes, c->inbox.cursor.position);
}

struct omq_network omq_carrier_network(struct omq_carrier *c) {
    return (struct omq_network){c,   wake,   subscribe,  unsubscribe, head,
                                ask, forget, set_paused, max_event,   rewind_to};
}
