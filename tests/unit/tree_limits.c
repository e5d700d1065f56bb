/* One node, and a neighbour that breaks the protocol or its limits. */
#include <stdlib.h>

#include "lab/tree/apps.h"
#include "tests/support/swarm_check.h"
#include "tests/support/unit.h"

/* Node 0 is driven by hand. Its two links lead nowhere, and what it sends stays queued. */
struct bench {
    struct test_swarm *test;
    struct omq_tree *t;
    uint64_t links[2];
    omq_time now;
};

static enum omq_err give(struct bench *b, size_t link, const struct omq_tree_frame *frame) {
    struct omq_tree_cells cells = {0};
    struct omq_buf cell = {0};
    enum omq_err err = OMQ_OK;
    omq_tree_cells_queue(&cells, frame);
    for (size_t left; err == OMQ_OK && (left = omq_tree_cells_backlog(&cells)) > 0;) {
        omq_tree_cells_cut(&cells, &cell, OMQ_MIN(left + 8, OMQ_TREE_MAX_CELL));
        err = omq_tree_receive(b->t, b->links[link], omq_buf_view(&cell), b->now);
    }
    omq_tree_cells_free(&cells);
    omq_buf_free(&cell);
    return err;
}

static enum omq_err greet(struct bench *b, size_t link, const char *addresses) {
    b->links[link] = omq_tree_accept(b->t, b->now);
    return give(
        b, link,
        &(struct omq_tree_frame){.type = OMQ_TREE_HELLO, .addresses = omq_bytes_of(addresses)});
}

static int set_up(void **state) {
    struct bench *b = omq_alloc(1, sizeof *b);
    b->test = test_swarm_new(1, "pace = eager\npublish_walk = 0\ndecoy = 0\ncover = 0", 1);
    omq_swarm_start_alone(b->test->swarm, 0);
    b->t = b->test->swarm->nodes[0].tree;
    b->now = b->test->swarm->agenda.now;
    assert_ok(greet(b, 0, "\1a"));
    assert_ok(greet(b, 1, "\1b"));
    *state = b;
    return 0;
}

static int tear_down(void **state) {
    struct bench *b = *state;
    test_swarm_free(b->test);
    free(b);
    return 0;
}

static enum omq_err flood(struct bench *b, size_t link, uint64_t tree, bool forged) {
    struct omq_buf query = {0}, message = {0};
    struct omq_tree_frame frame = {.type = OMQ_TREE_FLOOD, .number = 1, .lease.seconds = 300};
    omq_apps_query(&query, 0);
    frame.query = omq_buf_view(&query);
    omq_store_u64(frame.lease.key, tree);
    omq_buf_u32(&message, forged ? 2 : 1);
    omq_buf_u32(&message, 0);
    omq_buf_put(&message, query.data, query.len);
    omq_apps_signer.sign(frame.lease.signature, frame.lease.key, "onionmq tree flood v1",
                         omq_buf_view(&message));
    enum omq_err err = give(b, link, &frame);
    omq_buf_free(&query);
    omq_buf_free(&message);
    return err;
}

static enum omq_err give_event(struct bench *b, enum omq_tree_frame_type type,
                               struct omq_swarm_event event, uint64_t clock) {
    struct omq_buf bytes = {0};
    struct omq_tree_frame frame = {.type = type, .parcel.clock = clock};
    omq_apps_submission(&bytes, &event);
    assert_ok(omq_event_parse_submission(&frame.parcel.event, omq_buf_view(&bytes)));
    enum omq_err err = give(b, 0, &frame);
    omq_buf_free(&bytes);
    return err;
}

static void a_forged_flood_ends_the_link(void **state) {
    struct bench *b = *state;
    assert_ok(flood(b, 0, 1, false));
    assert_int_equal(flood(b, 0, 2, true), OMQ_ERR_AUTH);
    assert_int_equal(omq_tree_status(b->t).trees, 1);
    assert_int_equal(omq_tree_status(b->t).neighbours, 1);
}

static void nothing_counts_before_the_greeting(void **state) {
    struct bench *b = *state;
    b->links[0] = omq_tree_accept(b->t, b->now);
    assert_int_equal(flood(b, 0, 1, false), OMQ_ERR_MALFORMED);
    assert_int_equal(omq_tree_status(b->t).trees, 0);
}

static void claiming_a_neighbours_address_displaces_nobody(void **state) {
    struct bench *b = *state;
    uint64_t first = b->links[0];
    assert_ok(greet(b, 0, "\1a"));
    assert_int_equal(omq_tree_links_find(b->t, first)->state, OMQ_PEER_OPEN);
    assert_int_equal(omq_tree_status(b->t).neighbours, 2);
}

static void a_flood_of_trees_leaves_room_for_other_links(void **state) {
    struct bench *b = *state;
    for (uint64_t tree = 0; tree < OMQ_TREE_MAX_TREES + 100; tree++) {
        b->now += OMQ_MS;
        assert_ok(flood(b, 0, tree, false));
    }
    assert_int_equal(omq_tree_status(b->t).counters.dropped, 100);
    assert_ok(flood(b, 1, UINT64_MAX, false));
    assert_int_equal(omq_tree_status(b->t).trees, OMQ_TREE_MAX_TREES);
    assert_int_equal(b->t->floods.children_of[1], 1);
}

static void one_link_brings_only_so_many_paths(void **state) {
    struct bench *b = *state;
    struct omq_tree_frame frame = {.type = OMQ_TREE_COVER};
    for (uint64_t path = 0; path < OMQ_TREE_MAX_PATHS_PER_LINK + 10; path++) {
        omq_store_u64(frame.id, path);
        assert_ok(give(b, 0, &frame));
    }
    assert_int_equal(omq_tree_status(b->t).paths, OMQ_TREE_MAX_PATHS_PER_LINK);
    assert_ok(give(b, 1, &frame));
    assert_int_equal(omq_tree_status(b->t).paths, OMQ_TREE_MAX_PATHS_PER_LINK + 1);
}

static void a_flood_of_events_fills_no_more_than_the_limits(void **state) {
    struct bench *b = *state;
    struct omq_swarm_event event = {.size = OMQ_MIB};
    assert_ok(flood(b, 1, 1, false));
    for (; event.number < 70; event.number++)
        assert_ok(give_event(b, OMQ_TREE_HAND, event, 0));
    assert_in_range(b->t->window.bytes, OMQ_TREE_WINDOW_BYTES / 2,
                    OMQ_TREE_WINDOW_BYTES + 2 * OMQ_MIB);
    assert_in_range(omq_tree_cells_backlog(&omq_tree_links_find(b->t, b->links[1])->out),
                    OMQ_TREE_MAX_BACKLOG, OMQ_TREE_MAX_BACKLOG + 2 * OMQ_MIB);
    assert_true(omq_tree_status(b->t).counters.dropped > 0);

    enum omq_err err = OMQ_OK;
    while (err == OMQ_OK && event.number++ < 90)
        err = give_event(b, OMQ_TREE_HAND, event, 0);
    assert_int_equal(err, OMQ_ERR_LIMIT);
    assert_int_equal(omq_tree_status(b->t).neighbours, 1);
}

static void retained_values_are_bounded_and_erasures_make_room(void **state) {
    struct bench *b = *state;
    struct omq_swarm_event event = {.flags = OMQ_EVENT_RETAIN};
    assert_ok(give_event(b, OMQ_TREE_VALUE, event, UINT64_MAX));
    assert_int_equal(omq_tree_status(b->t).retained, 0);
    for (; event.topic < OMQ_TREE_MAX_SLOTS + 1; event.topic++)
        assert_ok(give_event(b, OMQ_TREE_VALUE, event, 1));
    assert_int_equal(omq_tree_status(b->t).retained, OMQ_TREE_MAX_SLOTS);
    assert_ok(give_event(b, OMQ_TREE_VALUE,
                         (struct omq_swarm_event){.flags = OMQ_EVENT_RETAIN | OMQ_EVENT_ERASE}, 2));
    assert_int_equal(omq_tree_status(b->t).retained, OMQ_TREE_MAX_SLOTS - 1);
    assert_ok(give_event(b, OMQ_TREE_VALUE, event, 1));
    assert_int_equal(omq_tree_status(b->t).retained, OMQ_TREE_MAX_SLOTS);
}

static void gossip_cannot_push_out_neighbours(void **state) {
    struct bench *b = *state;
    struct omq_buf list = {0};
    for (int i = 0; i < 4 * OMQ_TREE_MAX_MEMBERS; i++) {
        list.len = 0;
        omq_buf_printf(&list, "\4%04d", i);
        assert_ok(give(
            b, 0,
            &(struct omq_tree_frame){.type = OMQ_TREE_MEMBERS, .addresses = omq_buf_view(&list)}));
    }
    assert_int_equal(omq_tree_status(b->t).members, OMQ_TREE_MAX_MEMBERS);
    list.len = 0;
    assert_int_equal(omq_tree_list_members(b->t, &list, 2), 2);
    assert_string_equal(omq_buf_text(&list), "\1a\1b");
    omq_buf_free(&list);
}

static void own_trees_are_bounded(void **state) {
    struct bench *b = *state;
    struct omq_network network = omq_tree_network(b->t);
    struct omq_buf query = {0};
    for (uint64_t id = 1; id <= OMQ_TREE_MAX_WISHES + 1; id++) {
        query.len = 0;
        omq_apps_query(&query, id);
        assert_int_equal(network.subscribe(b->t, id, omq_buf_view(&query), 0, b->now),
                         id <= OMQ_TREE_MAX_WISHES ? OMQ_OK : OMQ_ERR_LIMIT);
    }
    network.unsubscribe(b->t, 1);
    assert_ok(network.subscribe(b->t, 1, omq_buf_view(&query), 0, b->now));
    omq_buf_free(&query);
}

#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_forged_flood_ends_the_link),
        BENCH_TEST(nothing_counts_before_the_greeting),
        BENCH_TEST(claiming_a_neighbours_address_displaces_nobody),
        BENCH_TEST(a_flood_of_trees_leaves_room_for_other_links),
        BENCH_TEST(one_link_brings_only_so_many_paths),
        BENCH_TEST(a_flood_of_events_fills_no_more_than_the_limits),
        BENCH_TEST(retained_values_are_bounded_and_erasures_make_room),
        BENCH_TEST(gossip_cannot_push_out_neighbours),
        BENCH_TEST(own_trees_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
