/* Tree mode with 200 nodes. OMQ_TREE_SEEDS=N runs each test on N seeds. */

#include "base/text.h"
#include "tests/support/swarm_check.h"
#include "tests/support/unit.h"
#include "tree/floods.h"
#include "tree/handover.h"
#include "tree/subscriptions.h"

#define NODES 200
#define NO_DEFENCES "pace = eager\ndecoy = 0\ncover = 0\nshell = 0\npublish_walk = 0"

static void for_each_seed(void (*run)(uint64_t seed)) {
    const char *text = getenv("OMQ_TREE_SEEDS");
    uint64_t seeds = 1;
    if (text)
        assert_true(omq_text_to_u64(text, &seeds));
    for (uint64_t seed = 1; seed <= seeds; seed++)
        run(seed);
}

/* The subscribers are spread evenly over the order of joining. */
static struct test_swarm *start(const char *settings, uint64_t seed, size_t subscribers) {
    struct test_swarm *test = test_swarm_new(NODES, settings, seed);
    omq_swarm_grow(test->swarm);
    for (size_t i = 1; i <= subscribers; i++)
        test_swarm_subscribe(test->swarm, i * (NODES / subscribers) - 1, 0);
    omq_swarm_run(test->swarm, 5 * OMQ_SECOND);
    return test;
}

static bool is_subscriber(size_t node, size_t subscribers) {
    return (node + 1) % (NODES / subscribers) == 0;
}

static void expect_all(const struct test_swarm *test, size_t subscribers) {
    for (size_t i = 0; i < NODES; i++) {
        test_swarm_expect(test, i, 0, is_subscriber(i, subscribers) ? test->swarm->events : 0);
        assert_int_equal(test->swarm->nodes[i].gaps, 0);
    }
    assert_int_equal(TEST_SWARM_TOTAL(test->swarm, expelled), 0);
}

/* Every second a node dies, one in four without a word, and one that was dead comes back. */
static void churn(uint64_t seed) {
    struct test_swarm *test = start("pace = eager\ntimeout = 10s\nshell = 20s", seed, 5);
    struct omq_swarm *swarm = test->swarm;
    size_t dead[10] = {0};
    for (size_t second = 0; second < 40; second++) {
        size_t victim, *slot = &dead[second % OMQ_COUNT(dead)];
        do
            victim = 1 + omq_rng_below(swarm->rng, NODES - 1);
        while (is_subscriber(victim, 5) || !swarm->nodes[victim].tree);
        omq_swarm_kill(swarm, victim, second % 4 == 0);
        if (*slot)
            omq_swarm_start(swarm, *slot);
        *slot = victim;
        for (size_t i = 0; i < 2; i++) {
            omq_swarm_publish(swarm, 0, (struct omq_swarm_event){0});
            omq_swarm_run(swarm, OMQ_SECOND / 2);
        }
        test_swarm_check_trees(test, false);
    }
    omq_swarm_run(swarm, 40 * OMQ_SECOND);
    assert_true(TEST_SWARM_TOTAL(swarm, repairs) > 0);
    assert_int_equal(test_swarm_check_trees(test, true), 5);
    omq_swarm_publish(swarm, 0, (struct omq_swarm_event){0});
    omq_swarm_run(swarm, 5 * OMQ_SECOND);
    expect_all(test, 5);
    for (size_t i = 0; i < NODES; i++)
        if (swarm->nodes[i].tree)
            assert_in_range(omq_tree_status(swarm->nodes[i].tree).neighbours, 3, 9);
    test_swarm_free(test);
}

static void churn_leaves_no_cycle_and_loses_nothing(void **state) {
    (void)state;
    for_each_seed(churn);
}

/* How many of a path's nodes have each number of edges, and where its subscriber is. */
struct shape {
    size_t with_edges[OMQ_TREE_MAX_LINKS];
    size_t nodes, depth;
};

static void measure(const struct test_swarm *test, const struct omq_tree *t,
                    const struct omq_tree *from, const uint8_t *id, size_t depth,
                    struct shape *shape) {
    const struct omq_tree_path *path = omq_tree_paths_find(t, id);
    struct omq_tree_peer *peer;
    assert_non_null(path);
    assert_true(depth < NODES); /* or there is a cycle */
    assert_int_equal(path->swap.stage, OMQ_SWAP_IDLE);
    shape->with_edges[omq_tree_peers_count(path->edges)]++;
    shape->nodes++;
    if (path->flood)
        shape->depth = depth;
    OMQ_EACH_PEER(t, peer, path->edges) {
        if (test_swarm_far(test, peer) != from)
            measure(test, test_swarm_far(test, peer), t, id, depth + 1, shape);
    }
}

static struct shape shape_at(const struct test_swarm *test, size_t subscriber) {
    const struct omq_tree *t = test->swarm->nodes[subscriber].tree;
    struct shape shape = {0};
    measure(test, t, NULL, t->subscriptions->list[0]->subscriber.path->id, 0, &shape);
    return shape;
}

static void set_shell(struct omq_swarm *swarm, omq_time shell) {
    for (size_t i = 0; i < NODES; i++)
        swarm->nodes[i].tree->config.settings.shell = shell;
}

static void shell_game(uint64_t seed) {
    struct test_swarm *test = start("pace = eager\nshell = 0", seed, 10);
    struct omq_swarm *swarm = test->swarm;
    struct shape before[NODES];
    for (size_t i = 0; i < NODES; i++)
        if (is_subscriber(i, 10))
            before[i] = shape_at(test, i);
    set_shell(swarm, 3 * OMQ_SECOND);
    for (size_t i = 0; i < 200; i++) {
        omq_swarm_publish(swarm, 0, (struct omq_swarm_event){0});
        omq_swarm_run(swarm, 100 * OMQ_MS);
    }
    set_shell(swarm, 0);
    omq_swarm_run(swarm, 8 * OMQ_SECOND);

    expect_all(test, 10);
    assert_true(TEST_SWARM_TOTAL(swarm, swaps) >= 40);
    /* So the swaps themselves lost nothing, rather than repair making up for them. */
    assert_int_equal(TEST_SWARM_TOTAL(swarm, rebuilds), 0);
    size_t moved = 0;
    for (size_t i = 0; i < NODES; i++) {
        if (!is_subscriber(i, 10))
            continue;
        struct shape after = shape_at(test, i);
        assert_memory_equal(after.with_edges, before[i].with_edges, sizeof after.with_edges);
        moved += after.depth != before[i].depth;
    }
    assert_true(moved > 0);
    test_swarm_free(test);
}

static void swaps_keep_the_shape_and_lose_nothing(void **state) {
    (void)state;
    for_each_seed(shell_game);
}

static uint64_t hops_to_every_root(const struct test_swarm *test, const struct omq_tree *entry) {
    uint64_t hops = 0;
    for (const struct omq_tree_flood *tree = entry->floods->table; tree; tree = tree->hh.next)
        for (const struct omq_tree_flood *at = tree; at->parent; hops++)
            at = omq_tree_floods_find(test_swarm_far(test, at->parent), tree->id);
    return hops;
}

static void cost(uint64_t seed) {
    enum { EVENTS = 20 };
    struct test_swarm *test = start(NO_DEFENCES, seed, 20);
    struct omq_swarm *swarm = test->swarm;
    uint64_t flooding = 1, separately = 0;
    for (size_t i = 0; i < NODES; i++)
        flooding += omq_tree_status(swarm->nodes[i].tree).neighbours - 1;
    for (size_t i = 0; i < EVENTS; i++) {
        size_t publisher = i * (NODES / EVENTS);
        const struct omq_tree_peer *entry =
            omq_tree_handover_next_hop(swarm->nodes[publisher].tree, omq_tree_own_way, 1);
        separately += 1 + hops_to_every_root(test, test_swarm_far(test, entry));
        omq_swarm_publish(swarm, publisher, (struct omq_swarm_event){0});
        omq_swarm_run(swarm, 2 * OMQ_SECOND);
    }
    expect_all(test, 20);
    uint64_t shared = TEST_SWARM_TOTAL(swarm, events_sent);
    print_message("# sends an event: %.1f; along each tree separately %.1f; flooding %d\n",
                  (double)shared / EVENTS, (double)separately / EVENTS, (int)flooding);
    assert_true(3 * shared <= EVENTS * flooding);
    assert_true(shared < separately);
    test_swarm_free(test);
}

static void trees_share_copies(void **state) {
    (void)state;
    for_each_seed(cost);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(churn_leaves_no_cycle_and_loses_nothing),
        cmocka_unit_test(swaps_keep_the_shape_and_lose_nothing),
        cmocka_unit_test(trees_share_copies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
