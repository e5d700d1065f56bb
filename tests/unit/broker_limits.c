/* The broker's limits that take no client to reach. */
#include <event2/event.h>
#include <stdio.h>

#include "base/clock.h"
#include "event/event.h"
#include "space/seal.h"
#include "tests/support/broker.h"
#include "tests/support/unit.h"

#define SESSIONS 16384
#define RECENT 16384

static struct test_broker *t;
static const uint8_t zeros[OMQ_MIB];

static int setup(void **state) {
    test_dir_setup(state);
    t = test_broker_new(*state);
    test_broker_restart(t);
    return 0;
}

static int teardown(void **state) {
    test_broker_free(t);
    return test_dir_teardown(state);
}

static void ignore(void *ctx) {
    (void)ctx;
}

static struct omq_bytes name_of(size_t number) {
    static char name[24];
    snprintf(name, sizeof name, "%zu", number);
    return omq_bytes_of(name);
}

static enum omq_err try_connect(struct omq_session **out, size_t number, uint32_t expiry,
                                const struct omq_message *will) {
    struct omq_session_options options = {
        .app.wake = ignore,
        .name = name_of(number),
        .expiry = expiry,
        .window = OMQ_SESSION_MAX_WINDOW,
        .will = will,
        .will_delay = expiry,
    };
    bool resumed;
    return omq_session_connect(out, &resumed, t->broker, &options, NULL);
}

/* A session that takes the topic which is its number. */
static struct omq_session *subscriber(size_t number, uint32_t expiry) {
    struct omq_session *s = NULL;
    assert_ok(try_connect(&s, number, expiry, NULL));
    struct omq_subscription_options options = {
        .filter = name_of(number), .qos = 1, .retained = OMQ_RETAINED_NEVER};
    assert_ok(omq_session_subscribe(s, &options, NULL));
    return s;
}

static struct omq_message message_for(size_t number, size_t len) {
    return (struct omq_message){.topic = name_of(number),
                                .payload = OMQ_BYTES(zeros, len),
                                .qos = 1,
                                .time = omq_clock_utc() / OMQ_SECOND};
}

static void seal(struct omq_buf *out, size_t number, size_t len) {
    struct omq_message message = message_for(number, len);
    assert_ok(omq_space_seal(out, t->space, &message, t->rng, NULL));
}

static void deliver_sealed(const struct omq_buf *submission) {
    struct omq_event event;
    assert_ok(omq_event_parse_submission(&event, omq_buf_view(submission)));
    t->head.position++;
    t->listener.deliver(t->broker, t->head, event.whole);
}

/* True if the event found room in every queue. */
static bool deliver(size_t number, size_t len) {
    struct omq_buf submission = {0};
    uint64_t dropped = omq_broker_status(t->broker).dropped;
    seal(&submission, number, len);
    deliver_sealed(&submission);
    omq_buf_free(&submission);
    return omq_broker_status(t->broker).dropped == dropped;
}

/* limit: MQTT: Writes that the disk */
static void writes_wait_for_the_disk(void **state) {
    struct omq_session *s = subscriber(0, 0);
    struct omq_message message = message_for(1, TEST_MAX_EVENT);
    enum omq_err err;
    (void)state;
    /* The loop does not run, so no commit is reported. */
    while ((err = omq_session_publish(s, &message, NULL)) == OMQ_OK)
        continue;
    struct omq_broker_status full = omq_broker_status(t->broker);
    assert_int_equal(err, OMQ_ERR_FULL);
    assert_in_range(full.outbox_bytes, 7 * OMQ_MIB, 8 * OMQ_MIB);
    assert_true(deliver(0, 1) && t->paused);
    test_broker_settle(t, s);
    assert_false(t->paused);
    assert_ok(omq_session_publish(s, &message, NULL));
    test_broker_restart(t);
    assert_int_equal(omq_broker_status(t->broker).outbox_events, full.outbox_events + 1);
}

/* limit: MQTT: All queues */
static void all_queues_together(void **state) {
    enum { HOGS = 4, SMALL = 60 * 1024 };
    (void)state;
    t->config.max_queue = OMQ_MIB;
    test_broker_restart(t);
    size_t number = 0, taken = 0;
    for (; number < HOGS; number++) {
        subscriber(number, 0);
        assert_true(deliver(number, OMQ_MIB / 2 - OMQ_KIB) &&
                    deliver(number, OMQ_MIB / 2 - OMQ_KIB));
    }
    struct omq_session *reader = subscriber(number, 0);
    assert_true(deliver(HOGS, SMALL) && deliver(HOGS, SMALL));
    assert_false(deliver(HOGS, 1));
    do
        omq_session_close(subscriber(++number, OMQ_SESSION_FOREVER));
    while (deliver(number, OMQ_MIB) && ++taken < 100);
    assert_int_equal(taken, 63);

    struct omq_delivery d;
    for (int i = 0; i < 2; i++)
        assert_true(omq_session_next(reader, &d) &&
                    omq_session_acknowledge(reader, d.packet_id, OMQ_ACK_DONE));
    assert_true(omq_session_next(reader, &d) && d.kind == OMQ_DELIVERY_OVERFLOW);
    assert_true(deliver(HOGS, OMQ_MIB));
}

static void a_shared_event_counts_once(void **state) {
    struct omq_subscription_options all = {.filter = omq_bytes_of("#")};
    (void)state;
    for (size_t number = 0; number < 1000; number++)
        assert_ok(omq_session_subscribe(subscriber(number, 0), &all, NULL));
    assert_true(deliver(0, OMQ_MIB) && deliver(1, OMQ_MIB));
    assert_in_range(omq_broker_status(t->broker).queued_bytes, 2 * OMQ_MIB, 3 * OMQ_MIB);
}

/* limit: MQTT: Time that a slow app */
static void a_slow_app_is_waited_for_until_max_stall(void **state) {
    struct omq_delivery d;
    (void)state;
    assert_int_equal(t->config.max_stall, 10 * OMQ_SECOND);
    t->config.max_queue = 64 * OMQ_KIB;
    t->config.max_stall = 200 * OMQ_MS;
    test_broker_restart(t);
    struct omq_session *slow = subscriber(0, 0);
    struct omq_message other = {.topic = omq_bytes_of("other")};
    assert_true(deliver(0, 33 * OMQ_KIB) && t->paused);
    assert_true(omq_session_next(slow, &d) &&
                omq_session_acknowledge(slow, d.packet_id, OMQ_ACK_DONE) && !t->paused);

    omq_time began = omq_clock_monotonic();
    assert_true(deliver(0, 33 * OMQ_KIB));
    assert_int_equal(omq_session_publish(slow, &other, NULL), OMQ_ERR_FULL);
    while (t->paused)
        event_base_loop(t->base, EVLOOP_ONCE);
    /* This loop's clock is coarse. */
    assert_true(omq_clock_monotonic() - began > t->config.max_stall / 2);
    assert_ok(omq_session_publish(slow, &other, NULL));
    assert_true(deliver(0, 1) && !t->paused);
}

/* limit: MQTT: Sessions */
/* limit: MQTT: Wills */
static void sessions_and_wills(void **state) {
    struct omq_message will = {.topic = omq_bytes_of("will")};
    struct omq_session *s = NULL;
    (void)state;
    for (size_t number = 0; number < SESSIONS; number++) {
        assert_ok(try_connect(&s, number, OMQ_SESSION_FOREVER, &will));
        omq_session_close(s);
    }
    t->config.max_size = 0; /* so that a will that is due has to wait */
    test_broker_restart(t);
    assert_int_equal(omq_broker_status(t->broker).sessions, SESSIONS);
    assert_int_equal(try_connect(&s, SESSIONS, 0, NULL), OMQ_ERR_FULL);
    assert_int_equal(omq_session_open(&s, t->broker, (struct omq_app){0}), OMQ_ERR_FULL);
    assert_ok(try_connect(&s, 0, 0, &will));
    omq_session_close(s);
    assert_int_equal(try_connect(&s, SESSIONS, 0, &will), OMQ_ERR_FULL);
    assert_ok(try_connect(&s, SESSIONS, 0, NULL));
}

/* limit: MQTT: Ids kept */
static void repeats_are_known_among_the_last_events(void **state) {
    struct omq_buf first = {0};
    (void)state;
    seal(&first, 0, 1);
    deliver_sealed(&first);
    for (size_t count = 1; count < RECENT; count++)
        deliver(0, 1);
    deliver_sealed(&first);
    assert_int_equal(omq_broker_status(t->broker).received, RECENT);
    deliver(0, 1);
    deliver_sealed(&first);
    assert_int_equal(omq_broker_status(t->broker).received, RECENT + 2);
    omq_buf_free(&first);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(writes_wait_for_the_disk),   TEST(all_queues_together),
        TEST(a_shared_event_counts_once), TEST(a_slow_app_is_waited_for_until_max_stall),
        TEST(sessions_and_wills),         TEST(repeats_are_known_among_the_last_events),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
