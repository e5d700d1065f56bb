/* What timers, the directory client and the planner make of a wall clock that steps. */
#include <event2/buffer.h>
#include <event2/event.h>
#include <event2/http.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "directory/client.h"
#include "directory/planner.h"
#include "net/timer.h"
#include "tests/support/loop.h"
#include "tests/support/nodes.h"

#define START (100 * OMQ_HOUR + OMQ_MINUTE) /* test nodes have keys for this epoch and the next */
#define MONTH (30 * OMQ_DAY)
#define TICK (100 * OMQ_MS)

static omq_time wall, awake, asleep;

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

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_loop(a_timer_fires_after_a_step_either_way),
        test_with_loop(a_step_neither_prompts_a_fetch_nor_puts_one_off),
        cmocka_unit_test(a_plan_made_in_the_future_does_not_put_changes_off),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
