/* More subscriptions than a network takes. */
#include "event/index.h"
#include "tests/support/broker.h"
#include "tests/support/spaces.h"

#define COUNT 5000
#define MAX_IDS 65536

static struct test_broker *t;
static struct omq_index *queries;
static struct omq_index_entry *entries[MAX_IDS];
static size_t most;

static void on_query(uint64_t id, struct omq_bytes bytes) {
    struct omq_query query;
    assert_true(id < MAX_IDS);
    if (bytes.len == 0) {
        omq_index_remove(queries, entries[id]);
        return;
    }
    assert_ok(omq_query_parse(&query, bytes));
    entries[id] = omq_index_add(queries, &query, NULL);
    most = OMQ_MAX(most, t->subscriptions);
}

static int setup(void **state) {
    test_dir_setup(state);
    t = test_broker_new(*state);
    t->on_query = on_query;
    most = 0;
    return 0;
}

static void restart(void) {
    struct omq_index *old = queries;
    omq_broker_driver_close(&t->driver);
    queries = omq_index_new(t->rng);
    omq_index_free(old);
    test_broker_restart(t);
}

static int teardown(void **state) {
    test_broker_free(t);
    omq_index_free(queries);
    queries = NULL;
    return test_dir_teardown(state);
}

static void ignore(void *ctx) {
    (void)ctx;
}

static struct omq_session *connect(const char *name, uint32_t expiry) {
    struct omq_session_options options = {
        .app.wake = ignore, .name = omq_bytes_of(name), .expiry = expiry, .window = 1};
    struct omq_session *s = NULL;
    bool resumed;
    assert_ok(omq_session_connect(&s, &resumed, t->broker, &options, NULL));
    return s;
}

static void subscribe(struct omq_session *s, const char *before, size_t n, const char *after,
                      enum omq_retained retained) {
    char *filter = omq_format("%s%zu%s", before, n, after);
    struct omq_subscription_options options = {omq_bytes_of(filter), .retained = retained};
    assert_ok(omq_session_subscribe(s, &options, NULL));
    free(filter);
}

static void note_match(void *matched, void *owner) {
    (void)owner;
    *(bool *)matched = true;
}

enum fate { UNSENT, DROPPED, DELIVERED };

/* As a network would, sends the event only if one of its queries matches. */
static enum fate offer(struct omq_session *s, struct omq_space *from, const char *before, size_t n,
                       const char *after) {
    char *topic = omq_format("%s%zu%s", before, n, after);
    struct omq_buf bytes = {0};
    struct omq_event event;
    struct omq_delivery delivery;
    bool matched = false;
    assert_ok(test_seal_event(&bytes, from, test_message(topic, "{\"a\": 1}")));
    assert_ok(omq_event_parse(&event, omq_buf_view(&bytes)));
    omq_index_match(queries, &event, note_match, &matched);
    t->head.position++;
    if (matched)
        t->listener.deliver(t->broker, t->head, event.whole);
    bool delivered = omq_session_next(s, &delivery);
    assert_true(!delivered || omq_bytes_equal(delivery.message->topic, omq_bytes_of(topic)));
    assert_false(omq_session_next(s, &delivery));
    omq_buf_free(&bytes);
    free(topic);
    return delivered ? DELIVERED : matched ? DROPPED : UNSENT;
}

static void assert_gets_its_own(struct omq_session *s) {
    for (size_t n = 0; n < COUNT; n += 97)
        assert_int_equal(offer(s, t->space, "home/sensor/", n, "/state"), DELIVERED);
    assert_int_equal(offer(s, t->space, "home/sensor/", COUNT, "/state"), DROPPED);
    assert_int_equal(offer(s, t->space, "home/light/", 0, "/state"), UNSENT);
}

static void queries_widen_no_further_than_needed_and_outlast_changes(void **state) {
    (void)state;
    restart();
    struct omq_session *s = connect("home", OMQ_SESSION_FOREVER);
    for (size_t n = 0; n < COUNT; n++)
        subscribe(s, "home/sensor/", n, "/state", OMQ_RETAINED_NEVER);
    assert_gets_its_own(s);

    test_broker_settle(t, s);
    omq_session_close(s);
    restart();
    assert_gets_its_own(s = connect("home", OMQ_SESSION_FOREVER));
    t->since = 0;
    omq_broker_requery(t->broker, 98);
    assert_int_equal(t->since, 0);
    omq_space_add(t->space, omq_space_derive(t->space, 2));
    omq_broker_requery(t->broker, 99);
    assert_int_equal(t->since, 99);
    assert_gets_its_own(s);
    assert_in_range(most, 2048, OMQ_NETWORK_MAX_SUBSCRIPTIONS - OMQ_REKEY_RESERVED);

    /* A query of its own would start at the head, and skip what has not been read yet. */
    for (size_t n = 0; n < COUNT - 1; n++) {
        char *filter = omq_format("home/sensor/%zu/state", n);
        assert_true(omq_session_unsubscribe(s, omq_bytes_of(filter)));
        free(filter);
    }
    subscribe(s, "home/sensor/", COUNT - 1, "/state", OMQ_RETAINED_NEVER);
    assert_true(t->subscriptions == 1 && t->since == 99);
    omq_session_close(s);
}

static void filters_of_every_kind_fit_in_tree_mode(void **state) {
    static const char *const kinds[][4] = {
        {"", "", "", ""},      {"$own/", "/#", "$own/", ""},      {"+/", "/x", "any/", "/x"},
        {"/", "/+", "/", "/"}, {"$where/a = 1/w/", "", "w/", ""}, {"$share/g/s/", "", "s/", ""},
    };
    (void)state;
    t->space->mode = OMQ_MODE_TREE;
    restart();
    struct omq_session *s = connect("", 0);
    for (size_t i = 0; i < OMQ_COUNT(kinds); i++) {
        for (size_t n = 0; n < 1100; n++)
            subscribe(s, kinds[i][0], n, kinds[i][1], OMQ_RETAINED_NEVER);
        for (size_t n = 0; n < 1100; n += 43)
            assert_int_equal(offer(s, t->space, kinds[i][2], n, kinds[i][3]), DELIVERED);
    }
    subscribe(s, "$where/a = 2/v/", 0, "", OMQ_RETAINED_NEVER);
    assert_int_equal(offer(s, t->space, "v/", 0, ""), DROPPED);
    assert_in_range(most, 512, OMQ_TREE_MAX_SUBSCRIPTIONS - OMQ_REKEY_RESERVED);
    omq_session_close(s);
    assert_int_equal(t->subscriptions, 0);
}

static void a_query_stays_within_what_the_member_may_read(void **state) {
    struct omq_space *owner = test_space_new(true, NULL);
    (void)state;
    omq_space_free(t->space);
    t->space = test_grant(owner, "a/b/#", false, OMQ_CERT_FOREVER);
    t->space->mode = OMQ_MODE_TREE;
    restart();
    struct omq_session *s = connect("", 0);
    for (size_t n = 0; n < 1100; n++)
        subscribe(s, "a/b/", n, "/c/d/e/f/g/h/i/j/k/l/m/n", OMQ_RETAINED_NEVER);
    assert_int_equal(offer(s, owner, "a/b/", 1099, "/c/d/e/f/g/h/i/j/k/l/m/n"), DELIVERED);
    assert_int_equal(offer(s, owner, "a/b/", 1100, ""), DROPPED);
    assert_int_equal(offer(s, owner, "a/", 1, ""), UNSENT);
    struct omq_subscription_options outside = {omq_bytes_of("a/c")};
    assert_int_equal(omq_session_subscribe(s, &outside, NULL), OMQ_ERR_DENIED);
    omq_session_close(s);
    omq_space_free(owner);
}

/* limit: MQTT: One app's unanswered lookups */
static void an_app_with_many_lookups_leaves_room_for_another(void **state) {
    (void)state;
    restart();
    struct omq_session *many = connect("many", 0), *few = connect("few", 0);
    for (size_t n = 0; n < 2100; n++)
        subscribe(many, "t/", n, "", OMQ_RETAINED_ALWAYS);
    assert_int_equal(t->lookups, 2048);
    subscribe(few, "t/", 0, "", OMQ_RETAINED_ALWAYS);
    assert_int_equal(t->lookups, 2049);
    t->listener.answered(t->broker, t->asked[0], true);
    assert_int_equal(t->lookups, 2050);
    omq_session_close(many);
    omq_session_close(few);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(queries_widen_no_further_than_needed_and_outlast_changes),
        TEST(filters_of_every_kind_fit_in_tree_mode),
        TEST(a_query_stays_within_what_the_member_may_read),
        TEST(an_app_with_many_lookups_leaves_room_for_another),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
