/* A first hop that withholds TAKEN. It must see the same from a publisher as from a relay, even
 * with the node's other neighbour on its side, and no event may be lost by it. */

#include "lab/tree/apps.h"
#include "tests/support/tree_bench.h"
#include "tests/support/unit.h"
#include "tree/handover.h"
#include "tree/retained.h"

#define STEP (100 * OMQ_MS)
#define SOURCE 2 /* a side link, so that only the spies' links 0 and 1 can be the next hop */

struct trial {
    size_t events, size;
    size_t every;   /* one event comes in so many steps; with 0, a hundred in each */
    size_t hang_up; /* the step at which the first hop closes its link, or 0 */
    size_t trickle; /* it confirms one event in so many steps, or with 0 none */
    bool both;      /* the second spy withholds too */
    size_t steps;
};

struct spies {
    struct bench *b;
    struct omq_tree_cells in[2];
    size_t first;                 /* the link that was sent the first event */
    struct omq_buf refs, seen[2]; /* by the first spy, and the second */
    size_t confirmed, at_second;
};

static void confirm(struct bench *b, size_t link, const uint8_t *ref) {
    struct omq_tree_frame taken = {.type = OMQ_TREE_TAKEN};
    memcpy(taken.id, ref, OMQ_ID_LEN);
    assert_ok(bench_give(b, link, &taken));
}

/* Notes when each event came, to which spy, and what travelled beside it. */
static void read_cell(struct spies *s, const struct trial *trial, size_t link,
                      struct omq_bytes cell, size_t step) {
    struct omq_tree_frame frame;
    uint8_t ref[OMQ_ID_LEN];
    assert_ok(omq_tree_cells_join(&s->in[link], cell));
    while (omq_tree_cells_take(&s->in[link], &frame) == OMQ_OK) {
        if (frame.type != OMQ_TREE_HAND)
            continue;
        s->first = s->seen[0].len == 0 ? link : s->first;
        omq_buf_printf(&s->seen[link != s->first], "%zu %d %d\n", step,
                       (int)omq_apps_read(&frame.envelope.event).number, (int)frame.envelope.age);
        omq_tree_envelope_ref(ref, &frame.envelope);
        s->at_second += link != s->first;
        if (link == s->first)
            omq_buf_put(&s->refs, ref, sizeof ref);
        else if (!trial->both)
            confirm(s->b, link, ref);
    }
}

static void run_step(struct spies *s, const struct trial *trial, size_t step) {
    struct bench *b = s->b;
    struct omq_tree_action action;
    struct omq_tree_peer *peer;
    if (trial->hang_up && step == trial->hang_up)
        omq_tree_link_down(b->t, b->links[s->first]);
    if (trial->trickle && step % trial->trickle == 0 && s->confirmed < s->refs.len) {
        confirm(b, s->first, s->refs.data + s->confirmed);
        s->confirmed += OMQ_ID_LEN;
    }
    OMQ_EACH_PEER(b->t, peer, b->t->links->all) {
        peer->last_heard = b->now;
    }
    while (omq_tree_poll(b->t, &action, b->now))
        for (size_t link = 0; link < 2; link++)
            if (action.kind == OMQ_TREE_SEND && action.link == b->links[link])
                read_cell(s, trial, link, action.cell, step);
}

/* Each has a topic of its own, so that no event names an earlier one. */
static void add_event(struct bench *b, bool own, struct omq_swarm_event event) {
    struct omq_swarm_node *node = b->test->swarm->nodes;
    struct omq_buf *bytes = omq_alloc(1, sizeof *bytes);
    struct omq_tree_frame hand = {.type = OMQ_TREE_HAND};
    omq_apps_submission(bytes, &event);
    assert_ok(omq_event_parse_submission(&hand.envelope.event, omq_buf_view(bytes)));
    if (own)
        omq_outbox_add(&node->outbox, omq_alloc(1, sizeof(struct omq_outbox_entry)),
                       omq_buf_view(bytes));
    else
        assert_ok(bench_give(b, SOURCE, &hand));
    omq_buf_free(bytes);
    free(bytes);
}

static struct spies watch(const struct trial *trial, bool own) {
    void *state;
    bench_set_up(&state);
    struct spies s = {.b = state};
    struct bench *b = s.b;
    b->t->config.settings.publish_walk = 1;
    b->t->config.settings.cell = OMQ_TREE_MAX_CELL;
    b->t->retained->synced = true;
    bench_call(b, SOURCE, OMQ_PEER_SIDE);
    for (size_t step = 0, n = 0; step < trial->steps; step++, b->now += STEP) {
        size_t due = trial->every ? step / trial->every + 1 : 100 * (step + 1);
        for (; n < OMQ_MIN(due, trial->events); n++)
            add_event(b, own, (struct omq_swarm_event){n, n, .size = trial->size});
        run_step(&s, trial, step);
    }
    if (own)
        assert_int_equal(b->test->swarm->nodes[0].outbox.unsent_events,
                         trial->both ? trial->events : 0);
    omq_tree_cells_free(&s.in[0]);
    omq_tree_cells_free(&s.in[1]);
    omq_buf_free(&s.refs);
    bench_tear_down(&state);
    return s;
}

static void compare(struct trial trial) {
    struct spies publisher = watch(&trial, true), relay = watch(&trial, false);
    assert_true(relay.at_second + relay.confirmed / OMQ_ID_LEN >= trial.events);
    for (size_t spy = 0; spy < 2; spy++) {
        assert_true(
            omq_bytes_equal(omq_buf_view(&publisher.seen[spy]), omq_buf_view(&relay.seen[spy])));
        omq_buf_free(&publisher.seen[spy]);
        omq_buf_free(&relay.seen[spy]);
    }
}

static void neither_stops_at_some_number_of_events(void **state) {
    (void)state;
    compare((struct trial){.events = 5000, .steps = 400});
}

static void both_turn_to_another_neighbour_at_the_same_byte(void **state) {
    (void)state;
    compare((struct trial){
        .events = 340, .size = 50 * OMQ_KIB, .every = 1, .trickle = 100, .steps = 600});
}

static void both_send_again_when_the_link_is_lost(void **state) {
    (void)state;
    compare((struct trial){.events = 10, .every = 10, .hang_up = 150, .steps = 300});
    compare((struct trial){.events = 10, .every = 10, .hang_up = 700, .steps = 800});
}

static void both_keep_an_event_for_as_long_as_nobody_confirms_it(void **state) {
    (void)state;
    compare((struct trial){.events = 10, .every = 10, .both = true, .steps = 1500});
}

static void lose_link(struct bench *b, size_t link) {
    struct omq_tree_action action;
    omq_tree_link_down(b->t, b->links[link]);
    assert_true(omq_tree_poll(b->t, &action, b->now));
    assert_int_equal(action.kind, OMQ_TREE_HANG_UP);
}

/* A later event takes a link that comes and goes before the stranded one has been sent again. */
static void a_stranded_event_does_not_follow_a_later_one_to_a_lost_link(void **state) {
    struct bench *b = *state;
    struct omq_tree_frame frame;
    uint8_t ref[OMQ_ID_LEN];
    b->t->config.settings.publish_walk = 1;
    bench_call(b, SOURCE, OMQ_PEER_SIDE);
    add_event(b, false, (struct omq_swarm_event){0});
    lose_link(b, 0);
    lose_link(b, 1);

    assert_ok(bench_greet(b, 0, "\1a"));
    add_event(b, false, (struct omq_swarm_event){.topic = 1, .number = 1});
    do
        assert_ok(omq_tree_cells_take(&bench_peer_of(b, 0)->out, &frame));
    while (frame.type != OMQ_TREE_HAND);
    omq_tree_envelope_ref(ref, &frame.envelope);
    confirm(b, 0, ref);
    lose_link(b, 0);
    assert_null(omq_tree_handover_next_hop(b->t, b->t->window->events->key.way, 1));
}

static void no_event_is_lost_wherever_on_the_walk_it_is_withheld(void **state) {
    enum { NODES = 8, EVENTS = 20 };
    size_t from_publisher = 0, from_relay = 0;
    (void)state;
    for (uint64_t seed = 1; seed <= 30; seed++) {
        struct test_swarm *test = test_swarm_new(NODES, "pace = eager\npublish_walk = 0.9", seed);
        struct omq_swarm *swarm = test->swarm;
        swarm->nodes[1 + seed % (NODES - 2)].withholds = true;
        omq_swarm_grow(swarm);
        test_swarm_subscribe(swarm, NODES - 1, 0);
        for (size_t i = 0; i < EVENTS; i++) {
            omq_swarm_publish(swarm, 0, (struct omq_swarm_event){0});
            omq_swarm_run(swarm, 3 * OMQ_SECOND);
        }
        omq_swarm_run(swarm, 2 * OMQ_MINUTE);
        struct omq_reader got = omq_reader_of(omq_buf_view(&test->delivered[NODES - 1]));
        uint64_t each = 0;
        assert_int_equal(got.left, EVENTS * sizeof each);
        while (got.left > 0)
            each |= (uint64_t)1 << omq_reader_u64(&got);
        assert_int_equal(each, (1 << EVENTS) - 1);
        assert_int_equal(swarm->nodes[0].outbox.unsent_events, 0);
        assert_int_equal(swarm->nodes[NODES - 1].gaps, 0);
        uint64_t own = swarm->nodes[0].tree->counters.resent;
        from_publisher += own > 0;
        from_relay += TEST_SWARM_TOTAL(swarm, resent) > own;
        test_swarm_free(test);
    }
    assert_true(from_publisher > 0 && from_relay > 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(neither_stops_at_some_number_of_events),
        cmocka_unit_test(both_turn_to_another_neighbour_at_the_same_byte),
        cmocka_unit_test(both_send_again_when_the_link_is_lost),
        cmocka_unit_test(both_keep_an_event_for_as_long_as_nobody_confirms_it),
        BENCH_TEST(a_stranded_event_does_not_follow_a_later_one_to_a_lost_link),
        cmocka_unit_test(no_event_is_lost_wherever_on_the_walk_it_is_withheld),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
