/* A member that probes a node for who published or subscribed, or tries to block its writes. */

#include "lab/tree/apps.h"
#include "tests/support/tree_bench.h"
#include "tests/support/unit.h"
#include "tree/floods.h"
#include "tree/handover.h"
#include "tree/paths.h"
#include "tree/retained.h"

#define RETAINED(...) ((struct omq_swarm_event){.flags = OMQ_EVENT_RETAIN, __VA_ARGS__})
#define CLOCK_AT(when) ((when) / OMQ_MINUTE << 24)
#define JUNK 1000000 /* events from this number on are those that the policy cannot open */

/* Stands for a guarded space, in which an event's number is its signed time. */
static bool by_number(void *ctx, const struct omq_event *held, const struct omq_event *offered) {
    uint64_t old = held ? omq_apps_read(held).number : JUNK, fresh = omq_apps_read(offered).number;
    (void)ctx;
    return old >= JUNK || (fresh < JUNK && fresh >= old);
}

/* Lets time pass in which the links stay alive, and what the node sends stays queued. */
static void pass_time(struct bench *b, omq_time duration) {
    struct omq_tree_peer *peer;
    b->now += duration;
    OMQ_EACH_PEER(b->t, peer, b->t->links->all) {
        peer->blocked = true;
        peer->last_heard = b->now;
    }
    for (struct omq_tree_action action; omq_tree_poll(b->t, &action, b->now);)
        continue;
}

/* The next frame of that type on a link, or one of type 0. */
static struct omq_tree_frame next_sent(struct bench *b, size_t link,
                                       enum omq_tree_frame_type type) {
    struct omq_tree_frame frame;
    while (omq_tree_cells_take(&bench_peer_of(b, link)->out, &frame) == OMQ_OK)
        if (frame.type == type)
            return frame;
    return (struct omq_tree_frame){0};
}

static size_t first_hop(const struct bench *b) {
    return omq_tree_handover_next_hop(b->t, omq_tree_own_way, 1)->place;
}

/* Has the node publish, and returns what it hands over. */
static struct omq_tree_envelope publish(struct bench *b, struct omq_swarm_event event) {
    b->t->retained->synced = true;
    pass_time(b, 0);
    bench_count_sent(b, first_hop(b), OMQ_TREE_HAND);
    omq_swarm_publish(b->test->swarm, 0, event);
    struct omq_tree_frame hand = next_sent(b, first_hop(b), OMQ_TREE_HAND);
    assert_int_equal(hand.type, OMQ_TREE_HAND);
    return hand.envelope;
}

static void confirm(struct bench *b, size_t link, const struct omq_tree_envelope *envelope) {
    struct omq_tree_frame taken = {.type = OMQ_TREE_TAKEN};
    omq_tree_envelope_ref(taken.id, envelope);
    assert_ok(bench_give(b, link, &taken));
}

static void give_copy(struct bench *b, const uint8_t *target, struct omq_tree_envelope envelope) {
    assert_ok(bench_give(b, 0,
                         &(struct omq_tree_frame){.type = OMQ_TREE_COPY,
                                                  .targets = OMQ_BYTES(target, OMQ_ID_LEN),
                                                  .envelope = envelope}));
}

/* A copy for the spy's own tree shows neither that the node had the event, nor since when. */
static void a_probe_comes_back_as_it_was_sent(void **state) {
    enum { STRANGER, RELAY, PUBLISHER };
    for (int part = STRANGER; part <= PUBLISHER; part++) {
        bench_set_up(state);
        struct bench *b = *state;
        struct omq_swarm_event event = {.topic = 1, .published = b->now};
        struct omq_tree_envelope probe = {.age = 7, .clock = 9, .after = {1}};
        struct omq_buf bytes = {0};
        omq_apps_submission(&bytes, &event);
        assert_ok(omq_event_parse(&probe.event, omq_buf_view(&bytes)));
        assert_ok(bench_flood(b, 1, 1, false));
        if (part == RELAY)
            assert_ok(bench_give_event(b, OMQ_TREE_HAND, event, 0));
        if (part == PUBLISHER)
            assert_true(omq_bytes_equal(publish(b, event).event.whole, probe.event.whole));
        pass_time(b, 10 * OMQ_SECOND);
        confirm(b, first_hop(b), &probe);
        pass_time(b, 10 * OMQ_SECOND);
        give_copy(b, b->t->floods->table->id, probe);
        struct omq_tree_envelope echo = next_sent(b, 1, OMQ_TREE_COPY).envelope;
        assert_int_equal(echo.age, 7);
        assert_int_equal(echo.clock, 9);
        assert_int_equal(echo.after[0], 1);
        /* It is a duplicate for a minute from the probe, whatever came before. */
        for (size_t forgotten = 0; forgotten < 2; forgotten++) {
            pass_time(b, forgotten ? 2 * OMQ_SECOND : 59 * OMQ_SECOND);
            give_copy(b, b->t->floods->table->id, probe);
            assert_int_equal(bench_count_sent(b, 1, OMQ_TREE_COPY), forgotten);
        }
        omq_buf_free(&bytes);
        bench_tear_down(state);
    }
}

/* A relay counts from when it passed the event on, and lets a confirmed one go a minute later. */
static void a_publisher_sends_again_as_a_relay_would(void **state) {
    static const struct {
        omq_time wait;
        bool taken, again;
        uint32_t age;
    } cases[] = {
        {10, false, true, 150},
        {10, true, true, 150},
        {61, true, false, 0},
        {20, false, true, 250},
    };
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        bench_set_up(state);
        struct bench *b = *state;
        struct omq_tree_envelope envelope, handed = publish(b, (struct omq_swarm_event){0});
        size_t spy = first_hop(b);
        omq_tree_envelope_copy(&envelope, &handed);
        if (cases[i].taken)
            confirm(b, spy, &envelope);
        pass_time(b, cases[i].wait * OMQ_SECOND);
        pass_time(b, 5 * OMQ_SECOND);
        omq_tree_link_down(b->t, b->links[spy]);
        pass_time(b, 0);
        struct omq_tree_frame again = next_sent(b, 1 - spy, OMQ_TREE_HAND);
        assert_int_equal(again.type, cases[i].again ? OMQ_TREE_HAND : 0);
        assert_int_equal(again.envelope.age, cases[i].age);
        assert_int_equal(bench_count_sent(b, 1 - spy, OMQ_TREE_HAND), 0);
        omq_tree_envelope_free(&envelope);
        bench_tear_down(state);
    }
}

/* Gives the node, as a subscriber, a value that no other node keeps. */
static void plant(struct bench *b, struct omq_swarm_event event, uint64_t clock) {
    struct omq_buf bytes = {0};
    struct omq_tree_envelope envelope = {.clock = clock};
    if (!b->t->paths->table) {
        test_swarm_subscribe(b->test->swarm, 0, 0);
        pass_time(b, OMQ_SECOND);
    }
    omq_apps_submission(&bytes, &event);
    assert_ok(omq_event_parse_submission(&envelope.event, omq_buf_view(&bytes)));
    give_copy(b, b->t->paths->table->id, envelope);
    omq_buf_free(&bytes);
}

static void an_event_that_came_by_two_ways_is_replayed_once(void **state) {
    struct bench *b = *state;
    omq_time began = b->now;
    plant(b, (struct omq_swarm_event){0}, 0);
    assert_ok(bench_give_event(b, OMQ_TREE_HAND, (struct omq_swarm_event){0}, 0));
    assert_int_equal(HASH_COUNT(b->t->window->events), 2);
    pass_time(b, 0);
    b->test->delivered[0].len = 0;
    omq_tree_network(b->t).rewind(b->t, (struct omq_cursor){0}, began, b->now);
    pass_time(b, 0);
    test_swarm_expect(b->test, 0, 0, 1);
}

static void spread(struct bench *b, struct omq_swarm_event event, uint64_t clock) {
    assert_ok(bench_give_event(b, OMQ_TREE_VALUE, event, clock));
}

static struct omq_tree_frame about_slot(enum omq_tree_frame_type type, uint64_t topic) {
    struct omq_tree_frame frame = {.type = type};
    uint8_t key[OMQ_KEY_LEN] = {0};
    omq_store_u64(key, topic);
    omq_event_slot(frame.id, key);
    return frame;
}

/* The number of the value that a neighbour gets on asking, or -1. */
static int64_t served(struct bench *b, uint64_t topic) {
    struct omq_tree_frame want = about_slot(OMQ_TREE_WANT, topic), value;
    assert_ok(bench_give(b, 0, &want));
    do {
        bench_count_sent(b, 0, OMQ_TREE_VALUE);
        pass_time(b, 0);
        value = next_sent(b, 0, OMQ_TREE_VALUE);
    } while (b->t->retained->queued[0].len > 0);
    return value.type ? (int64_t)omq_apps_read(&value.envelope.event).number : -1;
}

static void a_writes_clock_shows_only_what_every_node_has_in_that_slot(void **state) {
    struct bench *b = *state;
    uint64_t tag = CLOCK_AT(b->now + OMQ_HOUR);
    plant(b, RETAINED(.number = JUNK), tag);
    spread(b, RETAINED(.topic = 2), tag);
    assert_int_equal(omq_tree_status(b->t).retained, 2);
    assert_int_equal(publish(b, RETAINED(.topic = 0)).clock, CLOCK_AT(b->now));
    assert_int_equal(publish(b, RETAINED(.topic = 2)).clock, tag + 1);
    assert_int_equal(publish(b, RETAINED(.topic = 1)).clock, CLOCK_AT(b->now));
    assert_int_equal(publish(b, RETAINED(.topic = 2)).clock, tag + 2);
}

static void an_early_value_does_not_change_what_is_served(void **state) {
    struct bench *b = *state;
    b->t->config.policy.may_replace = by_number;
    plant(b, RETAINED(.number = 5), 1);
    spread(b, RETAINED(.number = JUNK), 2);
    assert_int_equal(served(b, 0), JUNK);
    const struct omq_tree_value *for_apps = omq_tree_slot_value(b->t->retained->slots);
    assert_int_equal(omq_apps_read(&for_apps->envelope.event).number, 5);
}

static void an_early_value_does_not_change_the_order_of_offers(void **state) {
    struct bench *b = *state;
    plant(b, RETAINED(.topic = 0), 1);
    spread(b, RETAINED(.topic = 1), 1);
    spread(b, RETAINED(.topic = 0), 1);
    bench_call(b, 2, OMQ_PEER_OVERLAY);
    pass_time(b, 0);
    for (uint64_t topic = 2; topic-- > 0;)
        assert_memory_equal(next_sent(b, 2, OMQ_TREE_OFFER).id,
                            about_slot(OMQ_TREE_OFFER, topic).id, OMQ_ID_LEN);
}

static void early_values_take_no_room_from_those_that_spread(void **state) {
    static const struct {
        size_t size, fit;
    } cases[] = {{0, OMQ_TREE_MAX_SLOTS}, {OMQ_MIB - OMQ_KIB, 64}};
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        bench_set_up(state);
        struct bench *b = *state;
        struct omq_swarm_event event = RETAINED(.size = cases[i].size);
        plant(b, event, 1);
        for (event.topic = 1; event.topic <= cases[i].fit; event.topic++)
            spread(b, event, 1);
        assert_int_equal(served(b, cases[i].fit), 0);
        assert_int_equal(omq_tree_status(b->t).retained, cases[i].fit);
        /* Nor do they push out an erasure. */
        spread(b, (struct omq_swarm_event){1, 7, .flags = OMQ_EVENT_RETAIN | OMQ_EVENT_ERASE}, 2);
        plant(b, RETAINED(.topic = JUNK), 1);
        assert_int_equal(served(b, 1), 7);
        bench_tear_down(state);
    }
}

/* Node 0 sends an event to node 1 with each clock from a minute past the limit down. */
static void raise_to_the_limit(struct test_swarm *test, struct omq_swarm_event event) {
    struct omq_buf bytes = {0};
    struct omq_tree_frame frame = {.type = OMQ_TREE_VALUE};
    omq_apps_submission(&bytes, &event);
    assert_ok(omq_event_parse_submission(&frame.envelope.event, omq_buf_view(&bytes)));
    for (uint64_t step = 0; step <= 64; step++) {
        frame.envelope.clock =
            CLOCK_AT(test->swarm->event_queue.now + OMQ_DAY * 365 * 200) + ((64 - step) << 18);
        assert_true(omq_swarm_inject(test->swarm, 0, 1, &frame));
    }
    omq_buf_free(&bytes);
}

static void expect_everywhere(struct test_swarm *test, uint64_t topic, uint64_t number) {
    for (size_t node = 1; node < test->swarm->count; node++) {
        test->answers[node].len = 0;
        test_swarm_ask_retained(test->swarm, node, topic);
        assert_int_equal(test->answers[node].len, sizeof(uint64_t));
        assert_int_equal(omq_load_u64(test->answers[node].data), number);
    }
}

static void a_clock_at_the_limit_blocks_no_write(void **state) {
    struct test_swarm *test = test_swarm_new(4, "pace = eager", 1);
    (void)state;
    omq_swarm_grow(test->swarm);
    omq_swarm_run(test->swarm, OMQ_MINUTE - test->swarm->event_queue.now % OMQ_MINUTE);
    raise_to_the_limit(test, RETAINED(.number = JUNK));
    omq_swarm_run(test->swarm, 5 * OMQ_SECOND);
    expect_everywhere(test, 0, JUNK);
    for (uint64_t n = 0; n < 4; n++)
        omq_swarm_publish(test->swarm, 2, RETAINED(.topic = n % 2));
    omq_swarm_run(test->swarm, 10 * OMQ_SECOND);
    expect_everywhere(test, 0, 2);
    expect_everywhere(test, 1, 3);
    test_swarm_free(test);
}

/* As a revoked member would, to keep the record of its revocation from the others. */
static void replays_with_rising_clocks_cannot_hold_back_a_verified_value(void **state) {
    struct test_swarm *test = test_swarm_new(8, "pace = eager", 1);
    (void)state;
    for (size_t node = 0; node < 8; node++) {
        omq_swarm_start_alone(test->swarm, node);
        test->swarm->nodes[node].tree->config.policy.may_replace = by_number;
        if (node > 0)
            omq_swarm_introduce(test->swarm, node, node - 1);
    }
    omq_swarm_run(test->swarm, 10 * OMQ_SECOND);
    test->swarm->events = 1;
    for (size_t second = 0; second < 20; second++) {
        raise_to_the_limit(test, RETAINED(.number = 0));
        if (second == 5)
            omq_swarm_publish(test->swarm, 7, RETAINED(.topic = 0));
        omq_swarm_run(test->swarm, OMQ_SECOND);
    }
    expect_everywhere(test, 0, 1);
    test_swarm_free(test);
}

static void a_value_known_to_be_later_wins_whatever_its_clock(void **state) {
    struct bench *b = *state;
    struct omq_tree_frame offer = about_slot(OMQ_TREE_OFFER, 0);
    b->t->config.policy.may_replace = by_number;
    spread(b, RETAINED(.number = JUNK), 100);
    assert_ok(bench_give(b, 0, &offer));
    assert_int_equal(bench_count_sent(b, 0, OMQ_TREE_WANT), 1);
    spread(b, RETAINED(.number = 1), 1);
    assert_int_equal(served(b, 0), 1);
    spread(b, RETAINED(.number = 2), UINT64_MAX);
    assert_int_equal(served(b, 0), 2);
    assert_int_equal(b->t->retained->slots->shared.envelope.clock, 102);
}

static void an_erased_value_cannot_be_put_back(void **state) {
    struct bench *b = *state;
    b->t->config.policy.may_replace = by_number;
    spread(b, (struct omq_swarm_event){.number = 2, .flags = OMQ_EVENT_RETAIN | OMQ_EVENT_ERASE},
           2);
    spread(b, RETAINED(.number = 1), 3);
    plant(b, RETAINED(.number = 1), 3);
    assert_int_equal(omq_tree_status(b->t).retained, 0);
    spread(b, RETAINED(.number = 3), 3);
    assert_int_equal(omq_tree_status(b->t).retained, 1);
}

static void say(struct bench *b, size_t link, enum omq_tree_frame_type type, const char *about) {
    assert_ok(bench_give(b, link,
                         &(struct omq_tree_frame){.type = type, .addresses = omq_bytes_of(about)}));
}

/* The link that a swap has asked to join must not become the walk's next step too. */
static void a_walk_and_a_swap_do_not_share_a_link(void **state) {
    struct bench *b = *state;
    struct omq_buf query = {0};
    test_swarm_query(&query, 0);
    b->t->config.settings.decoy = 1;
    assert_ok(bench_give(
        b, 0, &(struct omq_tree_frame){.type = OMQ_TREE_WALK, .query = omq_buf_view(&query)}));
    assert_int_equal(bench_count_sent(b, 1, OMQ_TREE_WALK), 1);
    bench_call(b, 2, OMQ_PEER_OVERLAY);
    say(b, 0, OMQ_TREE_SWAP, "\00202");
    say(b, 1, OMQ_TREE_REFUSE, "");
    size_t walks = bench_count_sent(b, 2, OMQ_TREE_WALK);
    say(b, 2, OMQ_TREE_JOINED, "");
    say(b, 0, OMQ_TREE_ABORT, "");
    omq_tree_link_down(b->t, b->links[2]);
    pass_time(b, 0);
    say(b, 0, OMQ_TREE_SWAP, "");
    say(b, 0, OMQ_TREE_COMMIT, "");
    assert_int_equal(walks, 0);
    assert_int_equal(omq_tree_status(b->t).decoys, 1);
    omq_buf_free(&query);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_probe_comes_back_as_it_was_sent),
        cmocka_unit_test(a_publisher_sends_again_as_a_relay_would),
        BENCH_TEST(an_event_that_came_by_two_ways_is_replayed_once),
        BENCH_TEST(a_writes_clock_shows_only_what_every_node_has_in_that_slot),
        BENCH_TEST(an_early_value_does_not_change_what_is_served),
        BENCH_TEST(an_early_value_does_not_change_the_order_of_offers),
        cmocka_unit_test(early_values_take_no_room_from_those_that_spread),
        cmocka_unit_test(a_clock_at_the_limit_blocks_no_write),
        cmocka_unit_test(replays_with_rising_clocks_cannot_hold_back_a_verified_value),
        BENCH_TEST(a_value_known_to_be_later_wins_whatever_its_clock),
        BENCH_TEST(an_erased_value_cannot_be_put_back),
        BENCH_TEST(a_walk_and_a_swap_do_not_share_a_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
