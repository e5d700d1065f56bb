/* Retained wills that go out late. */
#include <event2/event.h>

#include "broker/state.h"
#include "event/event.h"
#include "space/seal.h"
#include "tests/support/broker.h"
#include "tests/support/unit.h"

#define AT(position) ((struct omq_cursor){TEST_LOG, position})
#define STATUS(text)                                                                               \
    ((struct omq_message){                                                                         \
        .topic = omq_bytes_of("s"), .payload = omq_bytes_of(text), .qos = 1, .retain = true})

static struct test_broker *t;

static int setup(void **state) {
    test_dir_setup(state);
    t = test_broker_new(*state);
    test_broker_restart(t);
    t->head = AT(5);
    t->listener.advanced(t->broker, t->head);
    return 0;
}

static int teardown(void **state) {
    test_broker_free(t);
    return test_dir_teardown(state);
}

static void ignore(void *ctx) {
    (void)ctx;
}

static struct omq_session *connect_app(const struct omq_message *will) {
    struct omq_session_options options = {.app.wake = ignore, .window = 8, .will = will};
    struct omq_session *s;
    bool resumed;
    assert_ok(omq_session_connect(&s, &resumed, t->broker, &options, NULL));
    return s;
}

static struct omq_session *watcher(void) {
    struct omq_session *s = connect_app(NULL);
    assert_ok(
        omq_session_subscribe(s, &(struct omq_subscription_options){omq_bytes_of("s")}, NULL));
    t->listener.answered(t->broker, t->asked[--t->asked_count], true);
    return s;
}

static void assert_next(struct omq_session *s, const char *payload) {
    struct omq_delivery d;
    assert_true(omq_session_next(s, &d));
    assert_true(omq_bytes_equal(d.message->payload, omq_bytes_of(payload)));
}

static uint64_t published(void) {
    return omq_broker_status(t->broker).published;
}

static void answer_with(struct omq_bytes submission, uint64_t position) {
    struct omq_event event;
    while (t->asked_count == 0)
        event_base_loop(t->base, EVLOOP_ONCE);
    uint64_t lookup = t->asked[--t->asked_count];
    assert_ok(omq_event_parse_submission(&event, submission));
    t->listener.answer(t->broker, lookup, position, event.whole);
    t->listener.answered(t->broker, lookup, true);
}

static void answer_foreign(const char *payload, uint64_t position) {
    struct omq_buf sealed = {0};
    assert_ok(omq_space_seal(&sealed, t->space, &STATUS(payload), t->rng, NULL));
    answer_with(omq_buf_view(&sealed), position);
    omq_buf_free(&sealed);
}

static void a_prompt_will_asks_the_network_nothing(void **state) {
    (void)state;
    struct omq_session *s = connect_app(&STATUS("offline"));
    omq_session_close(s);
    assert_int_equal(published(), 1);
    assert_int_equal(t->asked_count, 0);
}

static void a_late_will_replaces_only_what_was_logged_before_its_app_left(void **state) {
    (void)state;
    for (uint64_t position = 5; position <= 6; position++) {
        connect_app(&STATUS("offline"));
        test_broker_restart(t);
        t->listener.advanced(t->broker, AT(9));
        test_broker_restart(t);
        answer_foreign("online", position);
        assert_int_equal(published(), position == 5);
        assert_null(t->broker->wills.list);
    }
}

static void a_late_will_replaces_our_own_write_wherever_that_was_logged(void **state) {
    struct omq_session *s = connect_app(&STATUS("offline"));
    uint64_t serial;
    struct omq_bytes submission;
    (void)state;
    assert_ok(omq_session_publish(s, &STATUS("online"), NULL));
    test_broker_restart(t);
    assert_true(test_outbox_take(t->outbox, &serial, &submission));
    answer_with(submission, 8);
    assert_int_equal(published(), 1);
}

static void without_a_network_our_apps_get_a_will_and_later_the_true_value(void **state) {
    struct omq_session *s = watcher();
    (void)state;
    t->unreachable = true;
    omq_session_close(connect_app(&STATUS("offline")));
    assert_next(s, "offline");
    answer_foreign("online", 6);
    assert_next(s, "online");
    assert_int_equal(published(), 0);
}

static void a_waiting_will_goes_before_a_new_write_on_this_gateway(void **state) {
    (void)state;
    connect_app(&STATUS("offline"));
    test_broker_restart(t);
    while (t->asked_count == 0)
        event_base_loop(t->base, EVLOOP_ONCE);
    struct omq_session *s = watcher();
    assert_ok(omq_session_publish(s, &STATUS("online"), NULL));
    assert_next(s, "offline");
    assert_next(s, "online");
    assert_null(t->broker->wills.list);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, setup, teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_prompt_will_asks_the_network_nothing),
        TEST(a_late_will_replaces_only_what_was_logged_before_its_app_left),
        TEST(a_late_will_replaces_our_own_write_wherever_that_was_logged),
        TEST(without_a_network_our_apps_get_a_will_and_later_the_true_value),
        TEST(a_waiting_will_goes_before_a_new_write_on_this_gateway),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
