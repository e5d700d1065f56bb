/* What spies learn from a gateway's restarts, with the state that a gateway stores. */
#include "lab/tree/apps.h"
#include "tests/support/swarm_check.h"
#include "tests/support/unit.h"
#include "tree/overlay.h"
#include "tree/routes.h"

#define NODES 30
#define SETTINGS "pace = eager\ncover = 0\nshell = 0"
#define A_WHILE (15 * OMQ_SECOND)
#define NOBODY OMQ_SWARM_NOBODY

/* Every node reports what it is sent, and only the victim subscribes and publishes. */
struct watch {
    struct test_swarm *test;
    struct omq_swarm *swarm;
    size_t victim;
    size_t path_hop, event_hop; /* the first of each since the last look */
    uint64_t path;              /* the nodes that the walk came to, a bit each */
};

static void on_frame(void *ctx, size_t from, size_t to, const struct omq_tree_frame *frame) {
    struct watch *w = ctx;
    if (frame->type == OMQ_TREE_WALK)
        w->path |= (uint64_t)1 << to;
    if (from == w->victim && frame->type == OMQ_TREE_WALK && w->path_hop == NOBODY)
        w->path_hop = to;
    if (from == w->victim && frame->type == OMQ_TREE_HAND && w->event_hop == NOBODY &&
        omq_apps_read(&frame->envelope.event).number + 1 == w->swarm->events)
        w->event_hop = to;
}

static void act(struct watch *w, uint64_t topic) {
    w->path_hop = w->event_hop = NOBODY;
    w->path = 0;
    test_swarm_subscribe(w->swarm, w->victim, topic);
    omq_swarm_publish(w->swarm, w->victim, (struct omq_swarm_event){0});
    omq_swarm_run(w->swarm, A_WHILE);
    assert_true(w->path_hop != NOBODY && w->event_hop != NOBODY);
}

static void begin(struct watch *w, uint64_t seed) {
    w->test = test_swarm_new(NODES, SETTINGS, seed);
    w->swarm = w->test->swarm;
    w->victim = omq_rng_below(w->swarm->rng, NODES);
    w->swarm->hooks = (struct omq_swarm_hooks){.ctx = w, .frame = on_frame};
    for (size_t node = 0; node < NODES; node++)
        w->swarm->nodes[node].spy = true;
    omq_swarm_grow(w->swarm);
    act(w, 0);
}

static void restart(struct watch *w, size_t node) {
    omq_swarm_kill(w->swarm, node, false);
    omq_swarm_run(w->swarm, A_WHILE);
    omq_swarm_start(w->swarm, node);
}

static void expect_same_hops(const struct watch *w, const struct watch *first) {
    assert_int_equal(w->path_hop, first->path_hop);
    assert_int_equal(w->event_hop, first->event_hop);
}

/* Others come and go meanwhile, so that every node gains new links. */
static void the_whole_path_outlasts_restarts_of_all_its_nodes(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct watch w;
        begin(&w, seed);
        const struct watch first = w;
        for (size_t round = 0; round < 5; round++) {
            omq_swarm_kill(w.swarm, w.victim, false);
            for (size_t node = round; node < NODES; node += 5)
                if (node != w.victim)
                    restart(&w, node);
            omq_swarm_run(w.swarm, A_WHILE);
            omq_swarm_start(w.swarm, w.victim);
            act(&w, 0);
            expect_same_hops(&w, &first);
            assert_int_equal(w.path, first.path);
        }
        test_swarm_free(w.test);
    }
}

static void a_guard_that_is_away_has_one_stand_in_and_is_used_again(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct watch w;
        begin(&w, seed);
        size_t guard = w.path_hop, stand_in = NOBODY;
        for (size_t round = 0; round < 3; round++) {
            omq_swarm_kill(w.swarm, guard, false);
            restart(&w, w.victim);
            act(&w, 0);
            stand_in = round == 0 ? w.path_hop : stand_in;
            assert_int_equal(w.path_hop, stand_in);
            omq_swarm_start(w.swarm, guard);
            restart(&w, w.victim);
            act(&w, 0);
            assert_int_equal(w.path_hop, guard);
        }
        test_swarm_free(w.test);
    }
}

/* A rotation of the space's keys changes every query too. */
static void new_subscriptions_go_by_the_same_guard(void **state) {
    struct watch w;
    (void)state;
    begin(&w, 1);
    const struct watch first = w;
    for (uint64_t topic = 1; topic < 8; topic++) {
        act(&w, topic);
        expect_same_hops(&w, &first);
    }
    test_swarm_free(w.test);
}

/* After a power cut its neighbours still hold the old links; without a network every dial fails. */
static void a_power_cut_or_an_outage_changes_no_guard(void **state) {
    (void)state;
    for (uint64_t seed = 1; seed <= 4; seed++) {
        struct watch w;
        begin(&w, seed);
        const struct watch first = w;
        omq_swarm_run(w.swarm, A_WHILE);
        omq_swarm_kill(w.swarm, w.victim, true);
        omq_swarm_start(w.swarm, w.victim);
        act(&w, 0);
        expect_same_hops(&w, &first);

        omq_swarm_move(w.swarm, w.victim, 1);
        omq_swarm_run(w.swarm, 3 * OMQ_MINUTE);
        w.path_hop = w.event_hop = NOBODY;
        omq_swarm_publish(w.swarm, w.victim, (struct omq_swarm_event){0});
        omq_swarm_move(w.swarm, w.victim, 0);
        omq_swarm_run(w.swarm, 2 * OMQ_MINUTE);
        expect_same_hops(&w, &first);
        test_swarm_free(w.test);
    }
}

static void a_member_cannot_pass_for_a_guard_that_is_away(void **state) {
    struct watch w;
    (void)state;
    begin(&w, 1);
    size_t guard = w.path_hop, impostor = 0;
    struct omq_tree_address claimed = w.swarm->nodes[guard].tree->overlay->address;
    while (impostor == guard || impostor == w.victim)
        impostor++;
    omq_swarm_kill(w.swarm, guard, false);
    omq_swarm_kill(w.swarm, impostor, false);
    restart(&w, w.victim);
    omq_swarm_run(w.swarm, A_WHILE);
    omq_swarm_start_alone(w.swarm, impostor);
    omq_tree_set_address(w.swarm->nodes[impostor].tree, &claimed);
    omq_swarm_introduce(w.swarm, impostor, w.victim);
    omq_swarm_run(w.swarm, 2 * OMQ_SECOND);
    const struct omq_tree_peer *peer = omq_tree_links_to(w.swarm->nodes[w.victim].tree, &claimed);
    assert_true(!peer || peer->state != OMQ_PEER_OPEN);
    act(&w, 0);
    assert_int_not_equal(w.path_hop, impostor);
    test_swarm_free(w.test);
}

static size_t count_links(const struct omq_swarm *swarm) {
    size_t ends = 0;
    for (size_t node = 0; node < NODES; node++)
        ends += omq_tree_status(swarm->nodes[node].tree).neighbours;
    return ends / 2;
}

/* Two thirds of the members are off each night, and the rest link up among themselves. */
static void keeping_neighbours_does_not_fill_every_place(void **state) {
    struct watch w;
    (void)state;
    begin(&w, 1);
    size_t before = count_links(w.swarm);
    for (size_t night = 0; night < 12; night++) {
        for (size_t node = 0; node < NODES; node++)
            if (omq_rng_below(w.swarm->rng, 3) > 0)
                omq_swarm_kill(w.swarm, node, false);
        omq_swarm_run(w.swarm, 2 * OMQ_MINUTE);
        for (size_t node = 0; node < NODES; node++)
            if (!w.swarm->nodes[node].tree)
                omq_swarm_start(w.swarm, node);
        omq_swarm_run(w.swarm, 2 * OMQ_MINUTE);
    }
    assert_in_range(count_links(w.swarm), before / 2, before + before / 3);
    test_swarm_free(w.test);
}

static struct omq_tree_peer *step(struct omq_tree *t, uint64_t walk, omq_tree_peers choices) {
    uint8_t choice[OMQ_ID_LEN] = {0};
    omq_store_u64(choice, walk);
    return omq_tree_routes_step(
        t, (struct omq_tree_choice){OMQ_CHOICE_WALK, OMQ_BYTES(choice, sizeof choice)}, 1, choices);
}

/* limit: Tree: Next hops */
static void the_routes_longest_unused_are_forgotten(void **state) {
    struct watch w;
    (void)state;
    begin(&w, 1);
    struct omq_tree *t = w.swarm->nodes[w.victim].tree;
    omq_tree_peers all = omq_tree_links_open(t, OMQ_PEER_OVERLAY);
    struct omq_tree_peer *by_choice = step(t, 0, all);
    omq_tree_routes_free(t);
    struct omq_tree_peer *kept = step(t, 0, all & ~omq_tree_peer_bit(by_choice));
    uint64_t walk = 1;
    for (size_t past = 0; past < 2; past++) {
        for (size_t i = 1; i < OMQ_TREE_MAX_ROUTES + past; i++)
            step(t, walk++, all);
        assert_ptr_equal(step(t, 0, all), past ? by_choice : kept);
    }
    test_swarm_free(w.test);
}

/* The subscription was made while the clock was a day fast, and is restored while it is slow. */
static void a_wrong_clock_hides_none_of_the_last_minute(void **state) {
    struct test_swarm *test = test_swarm_new(6, SETTINGS, 1);
    struct omq_swarm *swarm = test->swarm;
    struct omq_swarm_node *node = &swarm->nodes[5];
    struct omq_buf query = {0};
    (void)state;
    omq_swarm_grow(swarm);
    omq_swarm_kill(swarm, 5, false);
    omq_swarm_publish(swarm, 0, (struct omq_swarm_event){0});
    omq_swarm_run(swarm, A_WHILE);
    node->utc_error = -OMQ_HOUR;
    omq_swarm_start(swarm, 5);
    test_swarm_query(&query, 0);
    assert_ok(node->network.subscribe(node->network.ctx, 1, omq_buf_view(&query),
                                      (struct omq_feed_name){0}, swarm->event_queue.now + OMQ_DAY,
                                      swarm->event_queue.now - OMQ_HOUR));
    omq_swarm_run(swarm, A_WHILE);
    test_swarm_expect(test, 5, 0, 1);
    assert_int_equal(node->gaps, 1);
    omq_buf_free(&query);
    test_swarm_free(test);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_whole_path_outlasts_restarts_of_all_its_nodes),
        cmocka_unit_test(a_guard_that_is_away_has_one_stand_in_and_is_used_again),
        cmocka_unit_test(new_subscriptions_go_by_the_same_guard),
        cmocka_unit_test(a_power_cut_or_an_outage_changes_no_guard),
        cmocka_unit_test(a_member_cannot_pass_for_a_guard_that_is_away),
        cmocka_unit_test(keeping_neighbours_does_not_fill_every_place),
        cmocka_unit_test(the_routes_longest_unused_are_forgotten),
        cmocka_unit_test(a_wrong_clock_hides_none_of_the_last_minute),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
