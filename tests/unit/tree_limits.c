/* One node, and a neighbour that breaks the protocol or its limits. */

#include "lab/tree/apps.h"
#include "tests/support/tree_bench.h"
#include "tests/support/unit.h"
#include "tree/floods.h"
#include "tree/handover.h"
#include "tree/inbox.h"
#include "tree/members.h"
#include "tree/paths.h"
#include "tree/retained.h"
#include "tree/subscriptions.h"

static void a_forged_flood_ends_the_link(void **state) {
    struct bench *b = *state;
    assert_ok(bench_flood(b, 0, 1, false));
    assert_int_equal(bench_flood(b, 0, 2, true), OMQ_ERR_AUTH);
    assert_int_equal(omq_tree_status(b->t).trees, 1);
    assert_int_equal(omq_tree_status(b->t).neighbours, 1);
}

static void nothing_counts_before_the_greeting(void **state) {
    struct bench *b = *state;
    b->links[0] = omq_tree_accept(b->t, b->now);
    assert_int_equal(bench_flood(b, 0, 1, false), OMQ_ERR_MALFORMED);
    assert_int_equal(omq_tree_status(b->t).trees, 0);
}

static void claiming_a_neighbours_address_displaces_nobody(void **state) {
    struct bench *b = *state;
    uint64_t first = b->links[0];
    assert_ok(bench_greet(b, 0, "\1a"));
    assert_int_equal(omq_tree_links_find(b->t, first)->state, OMQ_PEER_OPEN);
    assert_int_equal(omq_tree_status(b->t).neighbours, 2);
}

/* limit: Tree: Neighbours */
static void a_full_node_names_other_members(void **state) {
    struct bench *b = *state;
    size_t link = 2;
    while (bench_call(b, link++, OMQ_PEER_OVERLAY) == OMQ_PEER_OPEN)
        continue;
    assert_int_equal(omq_tree_status(b->t).neighbours, 9);
    assert_int_equal(bench_count_sent(b, link - 1, OMQ_TREE_MEMBERS), 1);
    b->t->config.settings.neighbours = 7;
    while (bench_call(b, link++, OMQ_PEER_OVERLAY) == OMQ_PEER_OPEN)
        continue;
    assert_int_equal(omq_tree_status(b->t).neighbours, 20);
    while (bench_call(b, link++, OMQ_PEER_SIDE) == OMQ_PEER_OPEN)
        continue;
    assert_int_equal(omq_tree_status(b->t).side_links, 8);
    assert_int_equal(bench_call(b, link++, OMQ_PEER_OVERLAY), OMQ_PEER_PARTING);
    assert_int_equal(link, 32);
    assert_int_equal(omq_tree_accept(b->t, b->now), 0);
    omq_tree_link_down(b->t, b->links[0]);
    bench_run(b, OMQ_MS);
    assert_ok(bench_greet(b, 0, "\1a"));
    assert_int_equal(bench_peer_of(b, 0)->state, OMQ_PEER_OPEN);
}

/* limit: Tree: Bytes on a link */
static void a_link_keeps_to_its_rates(void **state) {
    struct bench *b = *state;
    struct omq_swarm_event event = {.size = OMQ_MIB};
    assert_ok(bench_flood(b, 1, 1, false));
    for (; event.number < 3; event.number++)
        assert_ok(bench_give_event(b, OMQ_TREE_HAND, event, 0));
    bench_run(b, 100 * OMQ_MS);
    assert_in_range(bench_run(b, OMQ_SECOND), 2 * OMQ_MIB - 1024, 2 * OMQ_MIB + 1024);

    static const uint8_t cell[16 * OMQ_KIB] = {OMQ_TREE_VERSION};
    struct omq_bytes empty = {cell, sizeof cell};
    for (size_t bytes = 0; bytes < 80 * OMQ_MIB; bytes += sizeof cell)
        assert_ok(omq_tree_receive(b->t, b->links[0], empty, b->now));
    b->now += OMQ_SECOND;
    for (size_t bytes = 0; bytes < 4 * OMQ_MIB; bytes += sizeof cell)
        assert_ok(omq_tree_receive(b->t, b->links[0], empty, b->now));
    assert_int_equal(omq_tree_receive(b->t, b->links[0], empty, b->now), OMQ_ERR_LIMIT);
    assert_null(bench_peer_of(b, 0));
    assert_ok(bench_flood(b, 1, 2, false));
}

/* limit: Tree: Floods, repairs */
static void demands_share_one_allowance(void **state) {
    struct bench *b = *state;
    struct omq_tree_frame gossip = {.type = OMQ_TREE_MEMBERS,
                                    .addresses = omq_bytes_of("\1b\1b\1b\1b\1b\1b\1b\1b\1b\1b")};
    for (size_t n = 0; n < 30500; n += 10) {
        b->now += n == 30000 ? OMQ_SECOND : 0;
        assert_ok(bench_give(b, 0, &gossip));
    }
    assert_int_equal(b->t->counters.dropped, 0);
    assert_ok(bench_flood(b, 0, 1, false));
    assert_ok(bench_give(b, 0, &(struct omq_tree_frame){.type = OMQ_TREE_COVER}));
    assert_int_equal(b->t->counters.dropped, 2);
    assert_int_equal(bench_count_sent(b, 0, OMQ_TREE_REFUSE), 1);
    assert_ok(bench_flood(b, 1, 2, false));
    b->now += 2 * OMQ_MS;
    assert_ok(bench_flood(b, 0, 3, false));
    assert_int_equal(omq_tree_status(b->t).trees, 2);
}

/* limit: Tree: Trees in a space */
static void a_flood_of_trees_leaves_room_for_other_links(void **state) {
    struct bench *b = *state;
    for (uint64_t tree = 0; tree < OMQ_TREE_MAX_TREES + 100; tree++) {
        b->now += OMQ_MS;
        assert_ok(bench_flood(b, 0, tree, false));
    }
    assert_int_equal(omq_tree_status(b->t).counters.dropped, 100);
    for (uint64_t n = 0; n < 8200; n++)
        assert_ok(bench_flood(b, 1, UINT64_MAX - n, false));
    assert_int_equal(omq_tree_status(b->t).trees, OMQ_TREE_MAX_TREES);
    assert_int_equal(b->t->floods->children_of[1], 16384 / 2);
    for (const struct omq_tree_flood *tree = b->t->floods->table; tree; tree = tree->hh.next)
        assert_true(tree->parent->place == 1 || omq_load_u64(tree->key) < 16384 / 2);
}

/* limit: Tree: Paths through */
static void links_bring_only_so_many_paths(void **state) {
    struct bench *b = *state;
    struct omq_tree_frame frame = {.type = OMQ_TREE_COVER};
    for (size_t link = 0; link < 5; link++) {
        if (link >= 2)
            bench_call(b, link, OMQ_PEER_OVERLAY);
        for (uint64_t path = 0; path < (link < 4 ? 2049 : 1); path++) {
            omq_store_u64(frame.id, path * 5 + link);
            assert_ok(bench_give(b, link, &frame));
        }
        assert_int_equal(bench_count_sent(b, link, OMQ_TREE_REFUSE), 1);
        assert_int_equal(omq_tree_status(b->t).paths, OMQ_MIN(2048 * (link + 1), 8192));
    }
    assert_ok(bench_give(b, 0, &(struct omq_tree_frame){.type = OMQ_TREE_CLOSE}));
    assert_ok(bench_give(b, 4, &frame));
    assert_non_null(omq_tree_paths_find(b->t, frame.id));
}

/* limit: Tree: Unsent bytes */
/* limit: Tree: The resend window */
static void a_flood_of_events_fills_no_more_than_the_limits(void **state) {
    struct bench *b = *state;
    struct omq_swarm_event event = {.size = OMQ_MIB};
    assert_ok(bench_flood(b, 1, 1, false));
    for (; event.number < 66; event.number++)
        assert_ok(bench_give_event(b, OMQ_TREE_HAND, event, 0));
    assert_int_equal(b->t->counters.dropped, 66 - 16);
    omq_tree_window_expire(b->t->window, b->now + OMQ_MINUTE);
    assert_int_equal(HASH_COUNT(b->t->window->events), 63);
    assert_int_equal(omq_apps_read(&b->t->window->events->envelope.event).number, 3);
    omq_tree_window_expire(b->t->window, b->now + OMQ_MINUTE + 1);
    assert_int_equal(b->t->window->bytes, 0);

    static const uint8_t query[32 * OMQ_KIB];
    struct omq_tree_peer *slow = bench_peer_of(b, 1);
    for (size_t n = 0; n < 1000 && !slow->dead; n++)
        omq_tree_links_send(
            b->t, slow,
            &(struct omq_tree_frame){.type = OMQ_TREE_FLOOD, .query = {query, sizeof query}});
    assert_in_range(omq_tree_cells_backlog(&slow->out), 32 * OMQ_MIB,
                    32 * OMQ_MIB + 2 * sizeof query);
    assert_int_equal(omq_tree_status(b->t).neighbours, 1);
}

/* The event of topic 0 with that number reaches the end of a path. */
static void arrive(struct bench *b, uint64_t number, size_t size) {
    struct omq_buf bytes = {0};
    struct omq_tree_envelope envelope = {0};
    uint8_t ref[OMQ_ID_LEN] = {1};
    omq_store_u64(ref + 8, number);
    omq_apps_submission(&bytes, &(struct omq_swarm_event){.number = number, .size = size});
    assert_ok(omq_event_parse(&envelope.event, omq_buf_view(&bytes)));
    omq_tree_inbox_add(b->t, &envelope, ref);
    omq_buf_free(&bytes);
}

/* limit: Tree: Events that wait */
static void a_full_inbox_reports_a_gap(void **state) {
    struct bench *b = *state;
    struct omq_network network = omq_tree_network(b->t);
    test_swarm_subscribe(b->test->swarm, 0, 0);
    network.pause(b->t, true);
    for (uint64_t number = 0; number < 65; number++) {
        bench_run(b, OMQ_MS);
        assert_int_equal(b->test->swarm->nodes[0].gaps, 0);
        arrive(b, number, OMQ_MIB - OMQ_KIB);
    }
    network.pause(b->t, false);
    bench_run(b, OMQ_MS);
    assert_int_equal(b->test->swarm->nodes[0].gaps, 1);
    test_swarm_expect(b->test, 0, 0, 64);
    arrive(b, 65, OMQ_MIB);
    bench_run(b, OMQ_MS);
    assert_int_equal(b->test->delivered[0].len, 65 * sizeof(uint64_t));
}

/* limit: Tree: Duplicates */
static void duplicates_are_recognised_for_so_long(void **state) {
    struct bench *b = *state;
    uint8_t ref[OMQ_ID_LEN] = {0};
    arrive(b, 0, 0);
    arrive(b, 1, 0);
    for (uint64_t number = 2; number < 262144; number++) {
        omq_store_u64(ref + 8, number);
        omq_tree_inbox_ignore(b->t, ref);
    }
    arrive(b, 0, 0);
    assert_int_equal(b->t->counters.duplicates, 1);
    arrive(b, 2, 0);
    arrive(b, 0, 0);
    assert_int_equal(b->t->counters.duplicates, 1);
    for (omq_time past = 0; past < 2; past++) {
        b->t->now = b->now + 10 * OMQ_MINUTE + past;
        omq_tree_inbox_housekeeping(b->t);
        arrive(b, 2, 0);
        assert_int_equal(b->t->counters.duplicates, 2);
    }
}

/* limit: Tree: Own events */
static void unconfirmed_events_leave_the_rest_in_the_outbox(void **state) {
    static const struct { size_t size, taken; } cases[] = {{OMQ_MIB / 4, 64}, {OMQ_MIB, 16}};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct test_swarm *test = test_swarm_new(2, "pace = eager", 1);
        struct omq_swarm_node *node = test->swarm->nodes;
        omq_swarm_grow(test->swarm);
        test_swarm_subscribe(test->swarm, 1, 0);
        omq_swarm_run(test->swarm, OMQ_SECOND);
        struct omq_tree_peer *back =
            omq_tree_peers_pick(node[1].tree, omq_tree_links_neighbours(node[1].tree));
        back->blocked = true;
        for (size_t n = 0; n <= cases[i].taken; n++)
            omq_swarm_publish(test->swarm, 0, (struct omq_swarm_event){.size = cases[i].size});
        omq_swarm_run(test->swarm, 12 * OMQ_SECOND);
        assert_int_equal(node->outbox.committed_serial + node->outbox.in_flight.len,
                         cases[i].taken);
        back->blocked = false;
        omq_swarm_touch(&node[1]);
        omq_swarm_run(test->swarm, 15 * OMQ_SECOND);
        test_swarm_expect(test, 1, 0, cases[i].taken + 1);
        test_swarm_free(test);
    }
}

/* limit: Tree: Topics whose order */
static void an_event_names_the_one_before_among_so_many_topics(void **state) {
    struct bench *b = *state;
    struct omq_tree_frame frame, taken = {.type = OMQ_TREE_TAKEN};
    static const uint8_t none[OMQ_ID_LEN];
    b->t->retained->synced = true;
    struct omq_tree_peer *to = omq_tree_handover_next_hop(b->t, omq_tree_own_way, 1);
    to->blocked = true;
    bench_run(b, OMQ_MS);
    bench_count_sent(b, to->place, OMQ_TREE_HAND);
    /* Topic 0 comes again after 65,535 others, and topic 1 after 65,536. */
    for (uint64_t n = 0; n < 65539; n++) {
        uint64_t topic = n == 65536 || n == 65538 ? (n - 65536) / 2 : n;
        omq_swarm_publish(b->test->swarm, 0, (struct omq_swarm_event){.topic = topic});
        assert_ok(omq_tree_cells_take(&to->out, &frame));
        assert_int_equal(memcmp(frame.envelope.after, none, sizeof none) != 0, n == 65536);
        omq_tree_envelope_ref(taken.id, &frame.envelope);
        assert_ok(omq_tree_handover_receive(b->t, to, &taken));
    }
}

static void pause_after_each(void *ctx, size_t node, const struct omq_swarm_event *event) {
    struct test_swarm *test = ctx;
    omq_buf_u64(&test->answers[node], event->number);
    test->swarm->nodes[node].tree->inbox->paused = true;
}

static void an_answer_goes_on_after_a_pause(void **state) {
    struct bench *b = *state;
    struct omq_buf bytes = {0};
    b->t->retained->synced = true;
    b->test->swarm->hooks.answer = pause_after_each;
    for (uint8_t slot = 0; slot < 3; slot++) {
        struct omq_tree_envelope envelope = {0};
        bytes.len = 0;
        omq_apps_submission(&bytes,
                            &(struct omq_swarm_event){.number = slot, .flags = OMQ_EVENT_RETAIN});
        assert_ok(omq_event_parse_submission(&envelope.event, omq_buf_view(&bytes)));
        envelope.event.slot[0] = slot;
        omq_tree_retained_note(b->t, &envelope);
    }
    test_swarm_ask_retained(b->test->swarm, 0, 0);
    for (size_t n = 0; n < 3; n++) {
        omq_tree_network(b->t).pause(b->t, false);
        bench_run(b, OMQ_MS);
    }
    assert_int_equal(b->test->swarm->nodes[0].answered, 1);
    assert_int_equal(b->test->answers[0].len, 3 * sizeof(uint64_t));
    omq_buf_free(&bytes);
}

static void large_retained_values_are_delivered_even_if_not_kept(void **state) {
    struct bench *b = *state;
    struct omq_swarm_event event = {.flags = OMQ_EVENT_RETAIN, .size = OMQ_MIB - OMQ_KIB};
    assert_ok(bench_flood(b, 1, 1, false));
    for (event.topic = 64; event.topic > 0; event.topic--)
        assert_ok(bench_give_event(b, OMQ_TREE_VALUE, event, 1));
    assert_int_equal(b->t->counters.dropped, 0);
    assert_ok(bench_give_event(b, OMQ_TREE_HAND, event, 1));
    assert_int_equal(b->t->counters.dropped, 1);
    assert_int_equal(omq_tree_status(b->t).retained, 64);
    assert_int_equal(bench_count_sent(b, 1, OMQ_TREE_COPY), 1);
}

/* limit: Tree: Retained values */
static void retained_values_are_bounded_and_erasures_make_room(void **state) {
    struct bench *b = *state;
    struct omq_swarm_event event = {.flags = OMQ_EVENT_RETAIN};
    assert_ok(bench_give_event(b, OMQ_TREE_VALUE, event, UINT64_MAX));
    assert_int_equal(omq_tree_status(b->t).retained, 0);
    for (; event.topic < OMQ_TREE_MAX_SLOTS + 1; event.topic++)
        assert_ok(bench_give_event(b, OMQ_TREE_VALUE, event, 1));
    assert_int_equal(omq_tree_status(b->t).retained, OMQ_TREE_MAX_SLOTS);
    assert_ok(
        bench_give_event(b, OMQ_TREE_VALUE,
                         (struct omq_swarm_event){.flags = OMQ_EVENT_RETAIN | OMQ_EVENT_ERASE}, 2));
    assert_int_equal(omq_tree_status(b->t).retained, OMQ_TREE_MAX_SLOTS - 1);
    assert_ok(bench_give_event(b, OMQ_TREE_VALUE, event, 1));
    assert_int_equal(omq_tree_status(b->t).retained, OMQ_TREE_MAX_SLOTS);
}

/* limit: Tree: Members known */
static void gossip_cannot_push_out_neighbours(void **state) {
    struct bench *b = *state;
    struct omq_buf list = {0};
    for (int i = 0; i < 4 * OMQ_TREE_MAX_MEMBERS; i++) {
        list.len = 0;
        omq_buf_printf(&list, "\4%04d", i);
        assert_ok(bench_give(
            b, 0,
            &(struct omq_tree_frame){.type = OMQ_TREE_MEMBERS, .addresses = omq_buf_view(&list)}));
    }
    assert_int_equal(omq_tree_status(b->t).members, OMQ_TREE_MAX_MEMBERS);
    list.len = 0;
    assert_int_equal(omq_tree_list_members(b->t, &list, 2), 2);
    assert_string_equal(omq_buf_text(&list), "\1a\1b");
    omq_buf_free(&list);
}

/* limit: Tree: A gateway's own */
static void own_trees_are_bounded(void **state) {
    struct bench *b = *state;
    struct omq_network network = omq_tree_network(b->t);
    struct omq_buf query = {0};
    for (uint64_t id = 1; id <= OMQ_TREE_MAX_SUBSCRIPTIONS + 1; id++) {
        query.len = 0;
        test_swarm_query(&query, id);
        assert_int_equal(
            network.subscribe(b->t, id, omq_buf_view(&query), (struct omq_feed_name){0}, 0, b->now),
            id <= OMQ_TREE_MAX_SUBSCRIPTIONS ? OMQ_OK : OMQ_ERR_LIMIT);
    }
    network.unsubscribe(b->t, 1);
    assert_ok(
        network.subscribe(b->t, 1, omq_buf_view(&query), (struct omq_feed_name){0}, 0, b->now));
    omq_buf_free(&query);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        BENCH_TEST(a_forged_flood_ends_the_link),
        BENCH_TEST(nothing_counts_before_the_greeting),
        BENCH_TEST(claiming_a_neighbours_address_displaces_nobody),
        BENCH_TEST(a_flood_of_trees_leaves_room_for_other_links),
        BENCH_TEST(a_full_node_names_other_members),
        BENCH_TEST(a_link_keeps_to_its_rates),
        BENCH_TEST(demands_share_one_allowance),
        BENCH_TEST(links_bring_only_so_many_paths),
        BENCH_TEST(a_full_inbox_reports_a_gap),
        BENCH_TEST(duplicates_are_recognised_for_so_long),
        cmocka_unit_test(unconfirmed_events_leave_the_rest_in_the_outbox),
        BENCH_TEST(an_event_names_the_one_before_among_so_many_topics),
        BENCH_TEST(an_answer_goes_on_after_a_pause),
        BENCH_TEST(large_retained_values_are_delivered_even_if_not_kept),
        BENCH_TEST(a_flood_of_events_fills_no_more_than_the_limits),
        BENCH_TEST(retained_values_are_bounded_and_erasures_make_room),
        BENCH_TEST(gossip_cannot_push_out_neighbours),
        BENCH_TEST(own_trees_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
