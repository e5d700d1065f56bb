/* No step of a clock, and no copy of a log that is put back, loses an event in silence. */

#include "lab/sim/seeded.h"
#include "mixnet/client/log_view.h"
#include "mixnet/matcher/ages.h"
#include "mixnet/packet/mailbox.h"
#include "tests/support/events.h"
#include "tests/support/unit.h"
#include "tests/support/world.h"

#define HOUR ((int64_t)OMQ_HOUR)
#define MONTH ((int64_t)(30 * OMQ_DAY))
#define PUBLISHER OMQ_GATEWAY(0)
#define SUBSCRIBER OMQ_GATEWAY(1)
#define MATCHER OMQ_MATCHER(0)

static struct {
    struct omq_world *world;
    struct omq_buf heard; /* by the subscriber */
    struct omq_cursor at;
    struct omq_buf shown; /* its control requests */
    uint32_t published;
} rig;

static void deliver(void *ctx, size_t gateway, struct omq_cursor at, struct omq_bytes event) {
    (void)ctx, (void)gateway;
    assert_true(at.log != rig.at.log || at.position > rig.at.position);
    rig.at = at;
    omq_buf_printf(&rig.heard, "%u ", test_event_read(event).number);
}

static void gap(void *ctx, size_t gateway) {
    (void)ctx;
    omq_buf_printf(&rig.heard, "%s", gateway == SUBSCRIBER.index ? "gap " : "");
}

static void answer(void *ctx, size_t gateway, uint64_t lookup, uint64_t position,
                   struct omq_bytes event) {
    (void)ctx, (void)gateway, (void)lookup, (void)position;
    omq_buf_printf(&rig.heard, "a%u ", test_event_read(event).number);
}

static void request(void *ctx, size_t matcher, const struct omq_request *r) {
    (void)ctx, (void)matcher;
    if (r->kind == OMQ_REQUEST_CONTROL)
        omq_buf_bytes16(&rig.shown, r->data);
}

static omq_time now(void) {
    return omq_world_event_queue(rig.world)->now;
}

static void pass_time(omq_time time) {
    omq_event_queue_run(omq_world_event_queue(rig.world), now() + time);
}

static struct omq_world_config defaults(enum omq_pace pace) {
    struct omq_world_config config = omq_world_defaults(pace);
    config.links = (struct omq_links){.latency = 50 * OMQ_MS};
    config.hooks = (struct omq_world_hooks){.request = request};
    return config;
}

static void stop(struct omq_party party) {
    omq_world_stop(rig.world, party);
}

static void start(struct omq_party party) {
    test_world_start(rig.world, party);
}

static void restart(struct omq_party party) {
    stop(party);
    start(party);
}

static void set_clock(struct omq_party party, int64_t skew) {
    omq_world_set_clock(rig.world, party, skew);
}

static int teardown(void **state) {
    (void)state;
    test_world_free(rig.world);
    omq_buf_free(&rig.heard);
    omq_buf_free(&rig.shown);
    memset(&rig, 0, sizeof rig);
    return 0;
}

/* The subscriber is still off. */
static void begin(struct omq_world_config config) {
    teardown(NULL);
    rig.world = test_world_new(
        &config, (struct test_world_hooks){.deliver = deliver, .gap = gap, .answer = answer});
    start(PUBLISHER);
    pass_time(OMQ_MINUTE);
}

static void queue(size_t size) {
    struct omq_buf bytes = {0};
    test_event_write(&bytes, (struct test_event){1, 0, ++rig.published, 0, size});
    test_world_publish(rig.world, PUBLISHER.index, omq_buf_view(&bytes));
    omq_buf_free(&bytes);
}

/* Events are numbered from 1. They are in the log, and a minute old or so, when this returns. */
static void publish(size_t count) {
    while (count-- > 0)
        queue(10);
    pass_time(OMQ_MINUTE);
    assert_int_equal(test_world_outbox(rig.world, PUBLISHER.index), 0);
}

static void subscribe(void) {
    struct omq_buf query = {0};
    test_query_write(&query, 1);
    test_world_subscribe(rig.world, SUBSCRIBER.index, omq_buf_view(&query));
    omq_buf_free(&query);
}

static void begin_subscribed(struct omq_world_config config) {
    begin(config);
    start(SUBSCRIBER);
    subscribe();
    pass_time(OMQ_MINUTE);
}

static void expect(const char *heard) {
    pass_time(2 * OMQ_MINUTE);
    assert_string_equal(omq_buf_text(&rig.heard), heard);
    rig.heard.len = 0;
}

static uint64_t logged(void) {
    return omq_matcher_stats(omq_world_matcher(rig.world, 0)).log_records;
}

static void restore(void) {
    stop(MATCHER);
    omq_world_swap_store(rig.world);
    start(MATCHER);
}

#define FOR_EACH_PACE for (enum omq_pace pace = OMQ_PACE_STEADY; pace <= OMQ_PACE_EAGER; pace++)

static const int64_t skews[] = {HOUR, -HOUR, MONTH, -MONTH};

static void a_subscription_made_under_a_wrong_clock_starts_when_it_was_made(void **state) {
    (void)state;
    FOR_EACH_PACE {
        for (size_t i = 0; i < 2 * OMQ_COUNT(skews); i++) {
            begin(defaults(pace));
            publish(1);
            set_clock(SUBSCRIBER, skews[i / 2]);
            omq_world_set_offline(rig.world, SUBSCRIBER.index, i % 2);
            start(SUBSCRIBER);
            subscribe();
            publish(2);
            set_clock(SUBSCRIBER, 0);
            omq_world_set_offline(rig.world, SUBSCRIBER.index, false);
            publish(1);
            expect("2 3 4 ");
        }
    }
}

static void a_restored_subscription_resumes_whatever_the_clock_said(void **state) {
    (void)state;
    FOR_EACH_PACE {
        begin(defaults(pace));
        set_clock(SUBSCRIBER, MONTH);
        start(SUBSCRIBER);
        subscribe();
        stop(SUBSCRIBER);
        publish(2);
        set_clock(SUBSCRIBER, 0);
        start(SUBSCRIBER);
        expect("1 2 ");
        stop(SUBSCRIBER);
        publish(1);
        start(SUBSCRIBER);
        expect("3 ");
    }
}

static void a_subscription_outlives_its_log_whatever_the_clock_said(void **state) {
    (void)state;
    FOR_EACH_PACE {
        begin(defaults(pace));
        set_clock(SUBSCRIBER, MONTH);
        start(SUBSCRIBER);
        subscribe();
        set_clock(SUBSCRIBER, 0);
        publish(1);
        expect("1 ");
        stop(MATCHER);
        omq_world_wipe_store(rig.world);
        start(MATCHER);
        publish(2);
        expect("gap 2 3 ");
    }
}

/* The matcher comes back fast by as much as the mixes put up with. */
static void an_offline_subscription_reaches_back_across_a_restart_of_the_matcher(void **state) {
    (void)state;
    FOR_EACH_PACE {
        begin(defaults(pace));
        omq_world_set_offline(rig.world, SUBSCRIBER.index, true);
        set_clock(SUBSCRIBER, MONTH);
        start(SUBSCRIBER);
        subscribe();
        publish(2);
        set_clock(MATCHER, 50 * OMQ_SECOND);
        restart(MATCHER);
        publish(1);
        set_clock(SUBSCRIBER, 0);
        omq_world_set_offline(rig.world, SUBSCRIBER.index, false);
        expect("1 2 3 ");
    }
}

static void a_subscription_shows_nothing_of_the_gateways_clock(void **state) {
    struct omq_buf first = {0};
    (void)state;
    for (int64_t skew = 0; skew <= HOUR / 2; skew += HOUR / 2) {
        struct omq_world_config config = defaults(OMQ_PACE_EAGER);
        begin(config);
        pass_time(config.params.epoch - now() % config.params.epoch);
        set_clock(SUBSCRIBER, skew);
        start(SUBSCRIBER);
        subscribe();
        pass_time(OMQ_MINUTE);
        if (skew == 0)
            omq_buf_put(&first, rig.shown.data, rig.shown.len);
        assert_true(first.len > 0 &&
                    omq_bytes_equal(omq_buf_view(&first), omq_buf_view(&rig.shown)));
    }
    omq_buf_free(&first);
}

static void ask_since(omq_time since) {
    struct omq_network network = omq_mix_client_network(omq_world_client(rig.world, 1));
    struct omq_buf query = {0};
    test_query_write(&query, 1);
    assert_ok(network.ask(network.ctx, 1,
                          &(struct omq_lookup_request){OMQ_ASK_HISTORY, omq_buf_view(&query), since,
                                                       .feed = TEST_FEED}));
    omq_buf_free(&query);
}

static void history_asked_for_under_a_fast_clock_is_whole(void **state) {
    (void)state;
    begin(defaults(OMQ_PACE_EAGER));
    publish(1);
    publish(1);
    set_clock(SUBSCRIBER, MONTH);
    start(SUBSCRIBER);
    ask_since(now() + MONTH - 90 * OMQ_SECOND);
    pass_time(OMQ_SECOND);
    set_clock(SUBSCRIBER, 0);
    expect("a2 ");
}

static void a_matchers_wrong_clock_erases_nothing(void **state) {
    (void)state;
    FOR_EACH_PACE {
        for (size_t i = 0; i < 2 * OMQ_COUNT(skews); i++) {
            struct omq_world_config config = defaults(pace);
            config.limits.min_age = OMQ_SECOND;
            config.limits.max_age = 30 * OMQ_MINUTE;
            begin_subscribed(config);
            stop(SUBSCRIBER);
            publish(2);
            set_clock(MATCHER, 3 * skews[i / 2]);
            if (i % 2)
                restart(MATCHER);
            pass_time(OMQ_MINUTE);
            set_clock(MATCHER, 0);
            publish(1);
            start(SUBSCRIBER);
            expect("1 2 3 ");
        }
    }
}

static void records_age_while_the_matcher_is_off_and_while_its_clock_is_wrong(void **state) {
    struct omq_world_config config = defaults(OMQ_PACE_EAGER);
    (void)state;
    config.limits.min_age = OMQ_SECOND;
    config.limits.max_age = 10 * OMQ_MINUTE;
    begin(config);
    publish(1);
    stop(MATCHER);
    pass_time(config.limits.max_age);
    start(MATCHER);
    publish(1);
    assert_int_equal(logged(), 1);
    set_clock(MATCHER, -MONTH);
    pass_time(config.limits.max_age);
    assert_int_equal(logged(), 0);
}

static void a_step_neither_ends_a_lease_nor_keeps_a_reply(void **state) {
    (void)state;
    begin_subscribed(defaults(OMQ_PACE_EAGER));
    stop(SUBSCRIBER);
    stop(PUBLISHER);
    set_clock(MATCHER, MONTH);
    pass_time(10 * OMQ_SECOND);
    assert_int_equal(omq_matcher_stats(omq_world_matcher(rig.world, 0)).mailboxes, 1);

    begin_subscribed(defaults(OMQ_PACE_EAGER));
    set_clock(MATCHER, -MONTH);
    pass_time(12 * OMQ_MINUTE);
    assert_int_equal(omq_matcher_stats(omq_world_matcher(rig.world, 0)).soft_bytes, 0);
}

static void stamps_from_the_future_age_and_hide_nothing(void **state) {
    const omq_time utc = 1000 * OMQ_DAY, now = OMQ_RUN_START + OMQ_SECOND;
    const struct omq_params params = defaults(OMQ_PACE_EAGER).params;
    const omq_time stamps[] = {utc - 3 * OMQ_DAY, utc + MONTH, utc - OMQ_DAY, 0, UINT64_MAX};
    const omq_time wanted[] = {3 * OMQ_DAY, OMQ_DAY, OMQ_DAY, OMQ_DAY, OMQ_SECOND};
    struct omq_ages ages = {.replayed = OMQ_COUNT(stamps), .dated = OMQ_COUNT(stamps)};
    struct omq_deque records = {0};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(stamps); i++) {
        struct omq_log_record record = {i + 1, stamps[i]};
        omq_deque_push(&records, omq_dup(&record, sizeof record));
        assert_int_equal(omq_ages_of(&ages, &record, now), OMQ_SECOND);
    }
    /* Once confirmed, not even a step of every clock in the network makes them older. */
    for (omq_time step = 0; step <= MONTH; step += MONTH) {
        omq_ages_confirm(&ages, &records, &params, utc + step, now);
        for (size_t i = 0; i < OMQ_COUNT(stamps); i++)
            assert_int_equal(omq_ages_of(&ages, omq_deque_at(&records, i), now), wanted[i]);
    }
    omq_ages_confirm(&ages, &records, &params, utc - 2 * OMQ_DAY, now);
    assert_int_equal(omq_ages_of(&ages, omq_deque_at(&records, 0), now), OMQ_DAY);
    omq_deque_free_all(&records);
}

/* The copy is taken with or without a restart after it, and the subscriber is on or off. */
static void a_restored_log_is_a_gap_and_every_later_event_arrives(void **state) {
    (void)state;
    FOR_EACH_PACE {
        for (unsigned variant = 0; variant < 4; variant++) {
            begin_subscribed(defaults(pace));
            publish(1);
            omq_world_back_up_store(rig.world);
            if (variant & 1)
                restart(MATCHER);
            publish(2);
            expect("1 2 3 ");
            if (variant & 2)
                stop(SUBSCRIBER);
            restore();
            expect(variant & 2 ? "" : "gap ");
            publish(4);
            restart(MATCHER);
            start(SUBSCRIBER);
            expect(variant & 2 ? "gap 4 5 6 7 " : "4 5 6 7 ");
            restart(SUBSCRIBER);
            restart(MATCHER);
            publish(1);
            expect("8 ");
        }
    }
}

static void a_gateway_that_saw_only_what_the_copy_has_just_goes_on(void **state) {
    (void)state;
    begin_subscribed(defaults(OMQ_PACE_EAGER));
    publish(1);
    stop(SUBSCRIBER);
    publish(1);
    omq_world_back_up_store(rig.world);
    restore();
    publish(1);
    start(SUBSCRIBER);
    expect("1 2 3 ");
}

static void undoing_a_restore_or_a_deletion_repeats_nothing(void **state) {
    (void)state;
    for (int deleted = 0; deleted < 2; deleted++) {
        begin_subscribed(defaults(OMQ_PACE_EAGER));
        publish(1);
        stop(SUBSCRIBER);
        omq_world_back_up_store(rig.world);
        publish(3);
        stop(MATCHER);
        omq_world_swap_store(rig.world);
        if (deleted)
            omq_world_wipe_store(rig.world);
        start(MATCHER);
        start(SUBSCRIBER);
        publish(1);
        expect(deleted ? "1 gap 5 " : "1 5 ");
        restore();
        publish(1);
        expect("gap 2 3 4 6 ");
    }
}

static void restart_often(size_t times, size_t events) {
    while (times-- > 0) {
        restart(MATCHER);
        pass_time(OMQ_SECOND);
        if (events)
            publish(events);
    }
}

static void restarts_cause_no_gap_even_once_their_markers_are_trimmed(void **state) {
    struct omq_world_config config = defaults(OMQ_PACE_EAGER);
    (void)state;
    config.limits.min_age = config.limits.max_age = 10 * OMQ_MINUTE;
    begin_subscribed(config);
    restart_often(2, 1);
    expect("1 2 ");
    stop(SUBSCRIBER);
    pass_time(config.limits.max_age);
    assert_int_equal(logged(), 0);
    restart_often(10 * OMQ_MAX_TERMS, 0);
    publish(1);
    start(SUBSCRIBER);
    expect("3 ");
}

/* limit: Network: Restarts of a matcher */
static void a_gateway_can_sleep_through_only_so_many_terms(void **state) {
    (void)state;
    for (size_t restarts = OMQ_MAX_TERMS - 1; restarts <= OMQ_MAX_TERMS; restarts++) {
        struct omq_buf wanted = {0};
        begin_subscribed(defaults(OMQ_PACE_EAGER));
        publish(1);
        expect("1 ");
        stop(SUBSCRIBER);
        restart_often(restarts, 1);
        start(SUBSCRIBER);
        omq_buf_printf(&wanted, "%s", restarts == OMQ_MAX_TERMS ? "gap " : "");
        for (size_t n = 2; n <= rig.published; n++)
            omq_buf_printf(&wanted, "%zu ", n);
        expect(omq_buf_text(&wanted));
        omq_buf_free(&wanted);
    }
}

static void the_first_saved_format_still_places_a_cursor(void **state) {
    struct omq_log_view view;
    struct omq_buf sample = {0}, saved = {0};
    (void)state;
    test_read("samples/lineage-v1", &sample);
    omq_log_view_load(&view, omq_buf_view(&sample), (struct omq_cursor){7, 40});
    assert_int_equal(omq_log_view_resume(&view, (struct omq_cursor){7, 40}), 10);
    assert_true(omq_log_view_admit(&view, &(struct omq_reply){.log = 7, .head = 12, .term = 5}));
    omq_log_view_save(&saved, &view);
    assert_true(view.alias == 9 && omq_bytes_equal(omq_buf_view(&saved), omq_buf_view(&sample)));
    omq_buf_free(&sample);
    omq_buf_free(&saved);
}

static void a_lowered_max_event_drops_nothing_that_was_acknowledged(void **state) {
    struct omq_world_config config = defaults(OMQ_PACE_EAGER);
    struct omq_params raised = config.params;
    (void)state;
    config.params.max_event = 1024;
    config.limits.min_age = config.limits.max_age = OMQ_MINUTE;
    begin_subscribed(config);
    omq_matcher_set_params(omq_world_matcher(rig.world, 0), &raised);
    publish(1);
    expect("1 ");
    restart_often(2 * OMQ_MAX_TERMS, 0);
    queue(raised.max_event);
    expect("2 ");
}

int main(void) {
#define TEST(name) cmocka_unit_test_teardown(name, teardown)
    const struct CMUnitTest tests[] = {
        TEST(a_subscription_made_under_a_wrong_clock_starts_when_it_was_made),
        TEST(a_restored_subscription_resumes_whatever_the_clock_said),
        TEST(a_subscription_outlives_its_log_whatever_the_clock_said),
        TEST(an_offline_subscription_reaches_back_across_a_restart_of_the_matcher),
        TEST(a_subscription_shows_nothing_of_the_gateways_clock),
        TEST(history_asked_for_under_a_fast_clock_is_whole),
        TEST(a_matchers_wrong_clock_erases_nothing),
        TEST(records_age_while_the_matcher_is_off_and_while_its_clock_is_wrong),
        TEST(a_step_neither_ends_a_lease_nor_keeps_a_reply),
        TEST(stamps_from_the_future_age_and_hide_nothing),
        TEST(a_restored_log_is_a_gap_and_every_later_event_arrives),
        TEST(a_gateway_that_saw_only_what_the_copy_has_just_goes_on),
        TEST(undoing_a_restore_or_a_deletion_repeats_nothing),
        TEST(restarts_cause_no_gap_even_once_their_markers_are_trimmed),
        TEST(a_gateway_can_sleep_through_only_so_many_terms),
        TEST(the_first_saved_format_still_places_a_cursor),
        TEST(a_lowered_max_event_drops_nothing_that_was_acknowledged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
