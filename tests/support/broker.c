#include "tests/support/broker.h"

#include <event2/event.h>

#include "space/space.h"

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query,
                              struct omq_feed_name feed, omq_time since, omq_time now) {
    struct test_broker *t = ctx;
    t->feed = feed;
    (void)now;
    OMQ_ASSERT(id != 0 && query.len > 0);
    t->subscriptions++;
    t->since = since;
    if (t->on_query)
        t->on_query(id, query);
    return OMQ_OK;
}

static void unsubscribe(void *ctx, uint64_t id) {
    struct test_broker *t = ctx;
    OMQ_ASSERT(id != 0 && t->subscriptions > 0);
    t->subscriptions--;
    if (t->on_query)
        t->on_query(id, (struct omq_bytes){0});
}

static struct omq_cursor head(void *ctx) {
    return ((struct test_broker *)ctx)->head;
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_lookup_request *lookup) {
    struct test_broker *t = ctx;
    if (t->no_history && lookup->kind == OMQ_ASK_HISTORY)
        return OMQ_ERR_DENIED;
    if (t->lookups >= t->max_lookups)
        return OMQ_ERR_FULL;
    t->lookups++;
    t->feed = lookup->feed;
    if (t->asked_count < OMQ_COUNT(t->asked)) {
        struct omq_query query;
        OMQ_ASSERT(omq_query_parse(&query, lookup->query) == OMQ_OK);
        t->prefix[t->asked_count] = query.prefix;
        memcpy(t->after[t->asked_count], lookup->after, sizeof lookup->after);
        t->asked[t->asked_count++] = id;
    }
    return OMQ_OK;
}

static void forget(void *ctx, uint64_t id) {
    struct test_broker *t = ctx;
    OMQ_ASSERT(t->lookups > 0);
    t->lookups--;
    if (t->asked_count > 0 && t->asked[t->asked_count - 1] == id)
        t->asked_count--;
}

static void set_paused(void *ctx, bool paused) {
    ((struct test_broker *)ctx)->paused = paused;
}

static size_t max_event(void *ctx) {
    return ((struct test_broker *)ctx)->no_directory ? 0 : TEST_MAX_EVENT;
}

static void follow(void *ctx, const struct omq_feed_name *feeds, size_t count) {
    ((struct test_broker *)ctx)->followed = count ? feeds[0] : (struct omq_feed_name){0};
}

static bool is_ready(void *ctx) {
    return !((struct test_broker *)ctx)->unreachable;
}

struct test_broker *test_broker_new(const char *dir) {
    struct test_broker *t = omq_alloc(1, sizeof *t);
    t->base = event_base_new();
    t->rng = omq_seeded_rng(&t->seeded, 1);
    t->path = omq_format("%s/outbox.db", dir);
    t->head.log = TEST_LOG;
    t->max_lookups = OMQ_NETWORK_MAX_LOOKUPS;
    omq_config_defaults(omq_broker_keys, &t->config);
    struct omq_space_options options = {.mode = OMQ_MODE_TREE};
    OMQ_ASSERT(omq_space_new(&t->space, &options, t->rng, NULL) == OMQ_OK);
    t->space->mode = OMQ_MODE_MIX; /* which has history, but could not be made without a network */
    return t;
}

void test_broker_restart(struct test_broker *t) {
    struct omq_broker_options options = {.config = &t->config,
                                         .space = t->space,
                                         .name = "test",
                                         .database = t->path,
                                         .rng = t->rng,
                                         .is_ready = is_ready,
                                         .ctx = t};
    omq_broker_driver_close(&t->driver);
    t->subscriptions = t->lookups = t->asked_count = 0;
    t->paused = false;
    OMQ_ASSERT(omq_broker_driver_open(&t->driver, t->base, options, NULL) == OMQ_OK);
    t->broker = t->driver.broker;
    test_broker_start(t);
}

void test_broker_start(struct test_broker *t) {
    t->outbox = omq_broker_outbox(t->broker);
    t->listener = omq_broker_listener(t->broker);
    omq_broker_start(t->broker, (struct omq_network){
                                    .ctx = t,
                                    .subscribe = subscribe,
                                    .unsubscribe = unsubscribe,
                                    .head = head,
                                    .ask = ask,
                                    .forget = forget,
                                    .pause = set_paused,
                                    .max_event = max_event,
                                    .follow = follow,
                                });
}

bool test_outbox_take(struct omq_outbox *outbox, uint64_t *serial, struct omq_bytes *submission) {
    const struct omq_in_flight *sent = omq_outbox_take(outbox);
    *serial = sent ? sent->serial : 0;
    *submission = sent ? sent->submission : (struct omq_bytes){0};
    return sent != NULL;
}

void test_outbox_commit(struct omq_outbox *outbox, uint64_t serial, struct omq_cursor by) {
    size_t count = 0;
    for (const struct omq_in_flight *sent;
         (sent = omq_deque_at(&outbox->in_flight, count)) && sent->serial <= serial;)
        count++;
    omq_outbox_commit(outbox, count, by);
}

void test_broker_free(struct test_broker *t) {
    omq_broker_driver_close(&t->driver);
    omq_space_free(t->space);
    event_base_free(t->base);
    free(t->path);
    free(t);
}

void test_broker_settle(struct test_broker *t, struct omq_session *s) {
    while (!omq_session_is_durable(s, omq_session_ticket(s)))
        event_base_loop(t->base, EVLOOP_ONCE);
}
