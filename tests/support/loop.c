#include "tests/support/loop.h"

#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "net/listener.h"
#include "net/timer.h"

int test_loop_setup(void **state) {
    struct test_loop *loop = omq_alloc(1, sizeof *loop);
    struct omq_transport_config config = {.kind = OMQ_TRANSPORT_TCP};
    omq_log_set_level(OMQ_LOG_ERROR);
    int failed = test_dir_setup(state);
    loop->dir = *state;
    loop->base = omq_loop_new();
    *state = loop;
    return failed || omq_transport_new(&loop->tcp, loop->base, &config, loop->dir, NULL) != OMQ_OK;
}

int test_loop_teardown(void **state) {
    struct test_loop *loop = *state;
    omq_transport_free(loop->tcp);
    event_base_loop(loop->base, EVLOOP_NONBLOCK); /* libevent frees streams from the loop */
    event_base_free(loop->base);
    *state = loop->dir;
    free(loop);
    return test_dir_teardown(state);
}

static void wake_up(void *ctx) {
    (void)ctx;
}

void test_loop_turn(const struct test_loop *loop, omq_time *began, const char *what) {
    if (*began == 0)
        *began = omq_clock_monotonic();
    if (omq_clock_monotonic() - *began > OMQ_MINUTE)
        fail_msg("timed out waiting for %s", what);
    struct omq_timer *tick = omq_timer_new(loop->base, wake_up, NULL);
    omq_timer_after(tick, 50 * OMQ_MS);
    event_base_loop(loop->base, EVLOOP_ONCE);
    omq_timer_free(tick);
}

int test_listen(struct omq_endpoint_text *address) {
    struct omq_endpoint endpoint;
    int fd = -1;
    assert_ok(omq_endpoint_parse(&endpoint, "127.0.0.1:0", NULL));
    assert_ok(omq_listen(&fd, &endpoint, "", NULL));
    endpoint = omq_endpoint_of_socket(fd);
    *address = omq_endpoint_text(&endpoint);
    return fd;
}
