/* What timers, the directory client, a mix, the planner and a mix client make of a wall clock that
 * steps. */
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "directory/client.h"
#include "directory/planner.h"
#include "mix/relay/filters.h"
#include "mixnet/link/link.h"
#include "mixnet/mix/mix.h"
#include "mixnet/mix/replay.h"
#include "net/timer.h"
#include "tests/support/loop.h"
#include "tests/support/nodes.h"

#define START (100 * OMQ_HOUR + OMQ_MINUTE) /* test nodes have keys for this epoch and the next */
#define MONTH (30 * OMQ_DAY)
#define TICK (100 * OMQ_MS)

static omq_time wall, awake, asleep;
static struct omq_seeded seeded;

int clock_gettime(clockid_t clock, struct timespec *out) {
    omq_time now = clock == CLOCK_REALTIME ? wall : awake + (clock == CLOCK_BOOTTIME ? asleep : 0);
    *out = (struct timespec){(time_t)(now / OMQ_SECOND), (long)(now % OMQ_SECOND)};
    return 0;
}

static void pass_time(const struct test_loop *loop, omq_time time) {
    for (omq_time end = awake + time; awake < end; awake += TICK, wall += TICK) {
        event_base_loop(loop->base, EVLOOP_NONBLOCK);
        usleep(200);
    }
}

static void count(void *ctx) {
    ++*(unsigned *)ctx;
}

static void a_timer_fires_after_a_step_either_way(void **state) {
    const struct test_loop *loop = *state;
    unsigned fired = 0;
    struct omq_timer *timer = omq_timer_new(loop->base, count, &fired);
    wall = START + MONTH;
    omq_timer_at(timer, wall + OMQ_HOUR);
    pass_time(loop, 3 * OMQ_SECOND);
    assert_int_equal(fired, 0);
    wall -= MONTH;
    pass_time(loop, 2 * OMQ_SECOND);
    assert_int_equal(fired, 1);
    omq_timer_at(timer, wall + OMQ_HOUR);
    wall += MONTH;
    pass_time(loop, 2 * OMQ_SECOND);
    assert_int_equal(fired, 2);
    omq_timer_free(timer);
}

/* `mixes` mixes and a matcher, as the planner would arrange them. */
static struct omq_directory *plan(const struct omq_directory *previous, size_t mixes,
                                  omq_time now) {
    struct omq_node nodes[8];
    for (size_t i = 0; i <= mixes; i++)
        nodes[i] = test_node((uint8_t)i, i ? OMQ_ROLE_MIX : OMQ_ROLE_MATCHER, "op");
    return omq_planner_compose(
        &(struct omq_planner_input){previous, nodes, mixes + 1, false, test_default_params(), now});
}

struct server {
    struct omq_buf document;
    unsigned fetches;
};

static void serve(struct evhttp_request *request, void *ctx) {
    struct server *server = ctx;
    server->fetches++;
    evbuffer_add(evhttp_request_get_output_buffer(request), server->document.data,
                 server->document.len);
    evhttp_send_reply(request, HTTP_OK, "", NULL);
}

static void ignore_directory(void *ctx, const struct omq_directory *directory) {
    (void)ctx, (void)directory;
}

static void a_step_neither_prompts_a_fetch_nor_puts_one_off(void **state) {
    const struct test_loop *loop = *state;
    struct server server = {0};
    struct omq_endpoint_text text;
    struct omq_address address = {0};
    struct omq_directory *directory = plan(NULL, 3, wall = START);
    struct evhttp *http = evhttp_new(loop->base);
    char *cache = omq_format("%s/directory", loop->dir);
    omq_document_write(&server.document, directory, test_network_seed);
    assert_int_equal(evhttp_accept_socket(http, test_listen(&text)), 0);
    evhttp_set_gencb(http, serve, &server);
    snprintf(address.directory, sizeof address.directory, "%s", text.text);
    omq_sign_public(address.key, test_network_seed);
    struct omq_directory_client *directory_client = omq_directory_client_new(
        loop->tcp, &(struct omq_directory_client_config){&address, cache, ignore_directory});
    pass_time(loop, 10 * OMQ_SECOND);
    assert_true(omq_directory_client_is_usable(directory_client));

    wall += MONTH;
    pass_time(loop, 10 * OMQ_SECOND);
    wall -= MONTH;
    omq_directory_client_suspect(directory_client, 8 * OMQ_SECOND);
    pass_time(loop, 3 * OMQ_SECOND);
    omq_directory_client_trust(directory_client);
    pass_time(loop, 10 * OMQ_SECOND);
    assert_int_equal(server.fetches, 1);

    omq_directory_client_suspect(directory_client, 8 * OMQ_SECOND);
    pass_time(loop, 20 * OMQ_SECOND);
    assert_int_equal(server.fetches, 2);

    asleep += 2 * OMQ_HOUR; /* and the clock is set back by a little more on waking */
    wall -= 30 * OMQ_SECOND;
    pass_time(loop, 10 * OMQ_SECOND);
    assert_int_equal(server.fetches, 3);
    omq_directory_client_free(directory_client);
    evhttp_free(http);
    omq_document_free(directory);
    omq_buf_free(&server.document);
    free(cache);
}

static void a_plan_made_in_the_future_does_not_put_changes_off(void **state) {
    struct omq_directory *early = plan(NULL, 3, START + MONTH), *next = plan(early, 6, START);
    (void)state;
    assert_int_equal(omq_directory_plan(next, START + OMQ_HOUR)->cascade_count, 1);
    assert_int_equal(omq_directory_plan(next, START + 2 * OMQ_HOUR)->cascade_count, 2);
    omq_document_free(early);
    omq_document_free(next);
}

static void a_mix_drops_what_a_long_step_would_send_alone(void **state) {
    static const struct {
        omq_time then;
        uint64_t released;
    } cases[] = {{START + 5 * OMQ_SECOND, 1},
                 {START - 5 * OMQ_SECOND, 1},
                 {START + OMQ_MINUTE, 0},
                 {START - OMQ_MINUTE, 0}};
    static const uint8_t packet[OMQ_SMALL_PACKET];
    struct omq_filters *filters = NULL;
    assert_ok(omq_filters_open(&filters, *state, "boot", NULL));
    assert_ok(omq_filters_advance(filters, (struct omq_epochs){100, 100}, 100, NULL));
    struct omq_hop hop = {test_default_params(), omq_filters_store(filters),
                          omq_seeded_rng(&seeded, 1)};
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_mix *mix = omq_mix_new(&hop, OMQ_MIB);
        struct omq_unwrapped opened = {.epoch = 100,
                                       .route = {OMQ_ROUTE_FORWARD, START + OMQ_SECOND}};
        struct omq_outgoing out;
        omq_rng_fill(hop.rng, opened.tag, sizeof opened.tag);
        assert_ok(omq_mix_accept(mix, &opened, OMQ_BYTES(packet, sizeof packet), START));
        omq_mix_poll(mix, &out, cases[i].then);
        omq_mix_poll(mix, &out, START + OMQ_SECOND);
        assert_int_equal(omq_mix_stats(mix).released, cases[i].released);
        assert_int_equal(omq_mix_stats(mix).queued_bytes, 0);
        omq_mix_free(mix);
    }
    omq_filters_close(filters);
}

/* A gateway whose cascades never answer. */
static struct {
    struct omq_directory *directory;
    struct omq_mix_link *link;
    omq_time now;
} rig;

static void start_client(size_t mixes, omq_time warm_up) {
    rig.now = START + MONTH;
    rig.directory = plan(NULL, mixes, rig.now);
    rig.link = omq_mix_link_new(&(struct omq_mix_link_config){.suite = &omq_suite_standard,
                                                              .rng = omq_seeded_rng(&seeded, 1),

                                                              .warm_up = warm_up});
    omq_mix_link_set_directory(rig.link, rig.directory, rig.now);
    omq_mix_link_set_transport(rig.link, true, rig.now);
}

static int stop_client(void **state) {
    (void)state;
    omq_mix_link_free(rig.link);
    omq_document_free(rig.directory);
    return 0;
}

/* The nodes have no keys for these times, so no packet is made. */
static struct omq_mix_status run_client(omq_time time) {
    struct omq_bytes packet;
    for (omq_time end = rig.now + time; rig.now < end; rig.now += TICK)
        assert_false(omq_mix_link_poll(rig.link, &packet, rig.now));
    return omq_mix_link_status(rig.link, rig.now);
}

static void link_up(void) {
    omq_mix_link_up(rig.link, (uint8_t[OMQ_ID_LEN]){1}, rig.now);
}

static void a_step_while_dialling_keeps_the_cascade(void **state) {
    (void)state;
    start_client(6, 0);
    run_client(OMQ_SECOND);
    rig.now += OMQ_HOUR;
    assert_int_equal(run_client(OMQ_MINUTE).failovers, 0);
    assert_int_equal(run_client(10 * OMQ_SECOND).failovers, 1);
}

static void an_entry_that_died_with_a_wrong_clock_is_left(void **state) {
    (void)state;
    start_client(6, 0);
    link_up();
    omq_mix_link_compare_clock(rig.link, rig.now, rig.now + OMQ_HOUR, rig.now);
    assert_int_equal(run_client(2 * OMQ_MINUTE).failovers, 0);
    omq_mix_link_down(rig.link, rig.now);
    assert_int_equal(run_client(OMQ_SECOND).failovers, 1);
}

static void a_step_neither_ends_nor_prolongs_the_warm_up(void **state) {
    (void)state;
    start_client(3, OMQ_HOUR);
    link_up();
    assert_true(run_client(OMQ_SECOND).warming_up);
    rig.now += OMQ_DAY;
    assert_true(run_client(OMQ_SECOND).warming_up);
    rig.now -= 2 * OMQ_DAY;
    assert_true(run_client(OMQ_SECOND).warming_up);
    assert_false(run_client(OMQ_HOUR).warming_up);
}

/* Pongs for a time, and gives what the last one calls for. */
static omq_time pongs(omq_time time, omq_time waited, omq_time skew, uint64_t crowd) {
    omq_time within = 0;
    for (omq_time end = rig.now + time; rig.now < end;) {
        run_client(10 * OMQ_SECOND);
        omq_mix_link_compare_clock(rig.link, rig.now - waited, rig.now + skew, rig.now);
        within = omq_mix_link_note_pong(rig.link, rig.now - waited, crowd, rig.now);
    }
    return within;
}

static void only_a_silence_that_the_cascade_shares_calls_for_a_fetch(void **state) {
    (void)state;
    start_client(3, 0);
    link_up();
    assert_int_equal(pongs(5 * OMQ_MINUTE, 30 * OMQ_SECOND, 0, 2), 0); /* our link stalls */
    assert_int_equal(pongs(5 * OMQ_MINUTE, TICK, OMQ_MINUTE, 2), 0);   /* our clock is wrong */
    assert_int_equal(pongs(40 * OMQ_SECOND, TICK, 0, 2), 0);
    assert_int_equal(pongs(10 * OMQ_SECOND, TICK, 0, 2), 10 * OMQ_SECOND);
    assert_int_equal(pongs(OMQ_HOUR, TICK, 0, 2), 2 * OMQ_MINUTE);
    assert_int_equal(pongs(10 * OMQ_SECOND, TICK, 0, 10000), 200 * OMQ_SECOND);
    assert_int_equal(pongs(10 * OMQ_SECOND, TICK, 0, (uint64_t)1 << 32), OMQ_HOUR);
    omq_mix_link_down(rig.link, rig.now);
    link_up();
    assert_int_equal(pongs(10 * OMQ_SECOND, TICK, 0, 2), 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_loop(a_timer_fires_after_a_step_either_way),
        test_with_loop(a_step_neither_prompts_a_fetch_nor_puts_one_off),
        cmocka_unit_test(a_plan_made_in_the_future_does_not_put_changes_off),
        cmocka_unit_test_setup_teardown(a_mix_drops_what_a_long_step_would_send_alone,
                                        test_dir_setup, test_dir_teardown),
        cmocka_unit_test_teardown(a_step_while_dialling_keeps_the_cascade, stop_client),
        cmocka_unit_test_teardown(an_entry_that_died_with_a_wrong_clock_is_left, stop_client),
        cmocka_unit_test_teardown(a_step_neither_ends_nor_prolongs_the_warm_up, stop_client),
        cmocka_unit_test_teardown(only_a_silence_that_the_cascade_shares_calls_for_a_fetch,
                                  stop_client),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
