/* A broker on simulated time, with a database in memory that is durable at once. */
#include "broker/deadline.h"
#include "tests/support/broker.h"
#include "tests/support/unit.h"

static omq_time now = 1000 * OMQ_DAY, deadline;
static struct omq_db *db;

static omq_time read_clock(void *ctx) {
    (void)ctx;
    return now;
}

static void wake_at(void *ctx, omq_time at) {
    (void)ctx;
    deadline = at;
}

static enum omq_err read_rows(void *ctx, const char *sql, omq_db_row_fn *each, void *each_ctx,
                              struct omq_diag *diag) {
    (void)ctx;
    return omq_db_run(db, sql, NULL, each, each_ctx, diag);
}

static uint64_t write_now(void *ctx, const char *sql, const struct omq_db_value *args) {
    (void)ctx;
    assert_ok(omq_db_run(db, sql, args, NULL, NULL, NULL));
    return 0;
}

static struct omq_disk_status disk(void *ctx) {
    (void)ctx;
    return (struct omq_disk_status){0};
}

static const struct omq_broker_host host = {.utc = read_clock,
                                            .monotonic = read_clock,
                                            .elapsed = read_clock,
                                            .wake_at = wake_at,
                                            .log = omq_log,
                                            .read = read_rows,
                                            .write = write_now,
                                            .disk = disk};

static void count(void *ctx) {
    ++*(unsigned *)ctx;
}

static omq_time warm_up;

static omq_time read_warm_up(void *ctx) {
    (void)ctx;
    return warm_up;
}

static void restart(struct test_broker *t) {
    struct omq_broker_options options = {host,   &t->config,    t->space,
                                         "test", .rng = t->rng, .warm_up = read_warm_up};
    omq_broker_close(t->broker);
    assert_ok(omq_broker_open(&t->broker, &options, NULL));
    test_broker_start(t);
}

static void pass(struct test_broker *t, omq_time duration) {
    omq_time end = now + duration;
    while (deadline <= end) {
        now = OMQ_MAX(now, deadline);
        omq_broker_work(t->broker);
    }
    now = end;
}

static void the_outbox_a_session_and_its_will_outlast_a_restart(void **state) {
    struct test_broker *t = test_broker_new("unused");
    struct omq_message message = {.topic = omq_bytes_of("t"), .qos = 1};
    unsigned app_wakes = 0, network_wakes = 0;
    struct omq_session_options options = {.app = {&app_wakes, count},
                                          .name = omq_bytes_of("a"),
                                          .expiry = 3600,
                                          .window = 1,
                                          .will = &message,
                                          .will_delay = 60};
    struct omq_session *s;
    bool resumed;
    (void)state;
    assert_ok(omq_db_open(&db, NULL, &omq_broker_schema, NULL));
    restart(t);
    t->outbox->network = (struct omq_waker){&network_wakes, count};
    assert_ok(omq_session_connect(&s, &resumed, t->broker, &options, NULL));
    assert_ok(omq_session_publish(s, &message, NULL));
    assert_true(omq_session_is_durable(s, omq_session_ticket(s)));
    assert_int_equal(network_wakes, 1);
    omq_session_close(s);
    pass(t, 20 * OMQ_SECOND);

    restart(t);
    pass(t, 39 * OMQ_SECOND);
    assert_int_equal(omq_broker_status(t->broker).outbox_events, 1);
    pass(t, 2 * OMQ_SECOND);
    assert_int_equal(omq_broker_status(t->broker).outbox_events, 2);
    pass(t, 3538 * OMQ_SECOND);
    assert_int_equal(omq_broker_status(t->broker).sessions, 1);
    pass(t, 2 * OMQ_SECOND);
    assert_int_equal(omq_broker_status(t->broker).sessions, 0);
    omq_broker_close(t->broker);
    test_broker_free(t);
    omq_db_close(db);
}

static void a_will_that_waits_across_a_restart_waits_for_the_warm_up_too(void **state) {
    static const struct {
        uint32_t expiry, delay;
    } cases[] = {{3600, 300}, {300, 3600}, {300, 300}};
    struct omq_message message = {.topic = omq_bytes_of("t"), .qos = 1};
    unsigned wakes = 0;
    (void)state;
    warm_up = 17 * OMQ_SECOND;
    for (size_t i = 0; i < 2 * OMQ_COUNT(cases); i++) {
        struct test_broker *t = test_broker_new("unused");
        struct omq_session_options options = {.app = {&wakes, count},
                                              .name = omq_bytes_of("a"),
                                              .expiry = cases[i / 2].expiry,
                                              .window = 1,
                                              .will = &message,
                                              .will_delay = cases[i / 2].delay};
        struct omq_session *s;
        bool resumed, restarts = i % 2;
        assert_ok(omq_db_open(&db, NULL, &omq_broker_schema, NULL));
        restart(t);
        assert_ok(omq_session_connect(&s, &resumed, t->broker, &options, NULL));
        omq_session_close(s);
        if (restarts)
            restart(t);
        pass(t, 299 * OMQ_SECOND + (restarts ? warm_up : 0));
        assert_int_equal(omq_broker_status(t->broker).outbox_events, 0);
        pass(t, 2 * OMQ_SECOND);
        assert_int_equal(omq_broker_status(t->broker).outbox_events, 1);
        omq_broker_close(t->broker);
        test_broker_free(t);
        omq_db_close(db);
    }
    warm_up = 0;
}

static void note_time(void *ctx) {
    *(omq_time *)ctx = now;
}

static void cancelling_some_deadlines_leaves_the_rest_on_time(void **state) {
    struct omq_deadlines all = {.host = &host};
    struct omq_deadline each[101];
    omq_time expired[101] = {0}, start = now;
    (void)state;
    for (size_t i = 0; i < 101; i++) {
        each[i] = (struct omq_deadline){.expire = note_time, .ctx = &expired[i]};
        omq_deadline_set(&all, &each[i], 1 + i * 37 % 101);
    }
    for (size_t i = 0; i < 101; i += 3)
        omq_deadline_cancel(&all, &each[i]);
    while (deadline != OMQ_NEVER) {
        now = deadline;
        omq_deadlines_serve(&all);
    }
    for (size_t i = 0; i < 101; i++)
        assert_int_equal(expired[i], i % 3 ? start + 1 + i * 37 % 101 : 0);
    omq_heap_free(&all.heap);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_outbox_a_session_and_its_will_outlast_a_restart),
        cmocka_unit_test(a_will_that_waits_across_a_restart_waits_for_the_warm_up_too),
        cmocka_unit_test(cancelling_some_deadlines_leaves_the_rest_on_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
