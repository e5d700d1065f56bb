/* The simulated nodes apply the admission, routing checks and key rollover that onionmqd does. Each
 * refusal stands beside a packet that differs in one respect and passes. */

#include "lab/sim/world_gateway.h"
#include "tests/support/unit.h"
#include "tests/support/world.h"

/* Nodes, as the directory numbers them. GATEWAY is the first gateway. */
enum { ENTRY, MIDDLE, LAST, OTHER_ENTRY, OTHER_MIDDLE, OTHER_LAST, MATCHER, GATEWAY };

static struct {
    struct omq_world *world;
    struct omq_buf packet;
    size_t sent; /* the first is the test's own, and the rest are dropped */
    size_t links;
} rig;

static void transit(void *ctx, const struct omq_transit *t, struct omq_fate *fate) {
    (void)ctx, (void)t;
    rig.sent++;
    fate->drop = rig.sent > 1;
}

static void count_link(void *ctx, size_t gateway, bool up) {
    (void)ctx, (void)gateway;
    rig.links += up;
}

static struct omq_world_config defaults(void) {
    struct omq_world_config config = omq_world_defaults(OMQ_PACE_EAGER);
    config.cascades = 2;
    config.links = (struct omq_links){0};
    config.hooks = (struct omq_world_hooks){.transit = transit, .link = count_link};
    return config;
}

static int setup(void **state) {
    struct omq_world_config config = defaults();
    (void)state;
    rig.world = test_world_new(&config, (struct test_world_hooks){0});
    return 0;
}

static int teardown(void **state) {
    (void)state;
    test_world_free(rig.world);
    omq_buf_free(&rig.packet);
    memset(&rig, 0, sizeof rig);
    return 0;
}

static void pass_time(omq_time time) {
    omq_event_queue_run(&rig.world->event_queue, rig.world->event_queue.now + time);
}

static uint32_t epoch(void) {
    return omq_params_epoch_at(&rig.world->config.params, rig.world->event_queue.now);
}

/* Makes a packet with one layer, for the node `to`. A matcher is to reply by the node `next`. */
static void make(size_t to, enum omq_route_command command, size_t next) {
    const struct omq_node *nodes = rig.world->directory.nodes;
    struct omq_request request = {.kind = OMQ_REQUEST_NOOP};
    struct omq_path path = {epoch(), 1, {{omq_node_key(&nodes[to], epoch()), {command}}}};
    assert_non_null(path.hops[0].key);
    memcpy(path.hops[0].route.next, nodes[next].id, OMQ_ID_LEN);
    memcpy(request.reply_block.first_hop, nodes[next].id, OMQ_ID_LEN);
    rig.packet.len = 0;
    omq_request_write(&rig.packet, OMQ_SMALL_PACKET, &request);
    assert_ok(omq_sphinx_wrap(rig.world->config.suite, rig.packet.data, rig.packet.len, &path,
                              rig.world->rng));
}

/* Sends the packet, and says whether the node sent anything in turn. */
static bool passes(size_t from, size_t to, bool reply) {
    struct omq_world *w = rig.world;
    struct omq_circuit circuit = omq_circuit_make(&w->config.links, false, 0, w->rng);
    rig.sent = 0;
    omq_world_send(from == GATEWAY ? &w->gateways[0].process : &w->nodes[from].process,
                   &w->nodes[to].process, &circuit, reply, omq_buf_view(&rig.packet));
    pass_time(OMQ_MS);
    return rig.sent > 1;
}

static void packets_keep_their_direction_and_their_cascade(void **state) {
    static const struct {
        unsigned from, to;
        enum omq_route_command command;
        unsigned next;
        bool reply, passes;
    } cases[] = {
        {GATEWAY, ENTRY, OMQ_ROUTE_FORWARD, MIDDLE, false, true},
        {GATEWAY, ENTRY, OMQ_ROUTE_FORWARD, LAST, false, false},
        {GATEWAY, ENTRY, OMQ_ROUTE_FORWARD, OTHER_MIDDLE, false, false},
        {GATEWAY, ENTRY, OMQ_ROUTE_BACK, MIDDLE, false, false},
        {LAST, ENTRY, OMQ_ROUTE_FORWARD, MIDDLE, false, false},
        {ENTRY, MIDDLE, OMQ_ROUTE_FORWARD, LAST, false, true},
        {GATEWAY, MIDDLE, OMQ_ROUTE_FORWARD, LAST, false, false},
        {OTHER_ENTRY, MIDDLE, OMQ_ROUTE_FORWARD, LAST, false, false},
        {LAST, MIDDLE, OMQ_ROUTE_BACK, ENTRY, true, true},
        {LAST, MIDDLE, OMQ_ROUTE_BACK, OTHER_ENTRY, true, false},
        {LAST, MIDDLE, OMQ_ROUTE_FORWARD, ENTRY, true, false},
        {MIDDLE, ENTRY, OMQ_ROUTE_FORWARD, MIDDLE, true, false},
        {LAST, MATCHER, OMQ_ROUTE_ANSWER, LAST, false, true},
        {OTHER_LAST, MATCHER, OMQ_ROUTE_ANSWER, OTHER_LAST, false, true},
        {LAST, MATCHER, OMQ_ROUTE_ANSWER, OTHER_LAST, false, false},
        {MIDDLE, MATCHER, OMQ_ROUTE_ANSWER, MIDDLE, false, false},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        make(cases[i].to, cases[i].command, cases[i].next);
        if (passes(cases[i].from, cases[i].to, cases[i].reply) != cases[i].passes)
            fail_msg("case %zu", i);
    }
}

static void an_entry_holds_a_link_to_its_rate(void **state) {
    struct omq_world_config config = defaults();
    size_t passed = 0;
    (void)state;
    config.admission.link_rate = 0;
    rig.world = test_world_new(&config, (struct test_world_hooks){0});
    for (size_t i = 0; i < 200; i++) {
        make(ENTRY, OMQ_ROUTE_FORWARD, MIDDLE);
        passed += passes(GATEWAY, ENTRY, false);
    }
    assert_in_range(passed, 30, 50);
    pass_time(OMQ_SECOND);
    assert_true(passes(GATEWAY, ENTRY, false));
}

static void a_full_entry_sends_gateways_to_the_next_cascade(void **state) {
    struct omq_world_config config = defaults();
    (void)state;
    config.gateways = 7;
    config.links.latency = 50 * OMQ_MS;
    config.admission.max_rate = 3 * 4 * config.params.rate; /* three links, each of four packets */
    rig.world = test_world_new(&config, (struct test_world_hooks){0});
    for (size_t g = 0; g < config.gateways; g++)
        test_world_start(rig.world, OMQ_GATEWAY(g));
    pass_time(OMQ_SECOND);
    assert_int_equal(rig.links, 6);
}

static void keys_and_filters_roll_over_and_outlast_a_restart(void **state) {
    const struct omq_world_node *node = &rig.world->nodes[ENTRY];
    uint32_t first = epoch();
    (void)state;
    make(ENTRY, OMQ_ROUTE_FORWARD, MIDDLE);
    assert_true(passes(GATEWAY, ENTRY, false));
    omq_world_stop(rig.world, OMQ_MIX(ENTRY));
    test_world_start(rig.world, OMQ_MIX(ENTRY));
    assert_false(passes(GATEWAY, ENTRY, false));

    /* Past the last key that the node listed at first. */
    pass_time(OMQ_NODE_MAX_KEYS * rig.world->config.params.epoch);
    make(ENTRY, OMQ_ROUTE_FORWARD, MIDDLE);
    assert_true(passes(GATEWAY, ENTRY, false));
    assert_null(omq_packet_keys_at(&node->rollover.keys, first));
    assert_int_equal(node->filters.count, 2);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(packets_keep_their_direction_and_their_cascade, setup,
                                        teardown),
        cmocka_unit_test_teardown(an_entry_holds_a_link_to_its_rate, teardown),
        cmocka_unit_test_teardown(a_full_entry_sends_gateways_to_the_next_cascade, teardown),
        cmocka_unit_test_setup_teardown(keys_and_filters_roll_over_and_outlast_a_restart, setup,
                                        teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
