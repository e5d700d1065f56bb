/* When frames leave a link and arrive: the schedule's thread, and the delay for tests. */
#include <event2/event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/clock.h"
#include "net/delay.h"
#include "net/listener.h"
#include "net/schedule.h"
#include "tests/support/loop.h"

#define OVERHEAD (4 + 22) /* of a frame on the wire */

/* One end of a link. It keeps the first byte of each frame. */
struct end {
    struct omq_link *link;
    bool up;
    struct omq_buf firsts;
    omq_time last_at;
};

struct pair {
    struct omq_link_context *context;
    struct omq_listener *listener;
    struct end near, far;
    int far_fd;
    struct omq_link_schedule *schedule; /* at the near end */
};

static void on_up(void *ctx) {
    ((struct end *)ctx)->up = true;
}

static void on_frame(void *ctx, uint8_t type, struct omq_bytes body) {
    struct end *end = ctx;
    (void)type;
    omq_buf_put(&end->firsts, body.data, 1);
    end->last_at = omq_clock_elapsed();
}

static void on_down(void *ctx, const struct omq_diag *why) {
    struct end *end = ctx;
    (void)why;
    end->link = NULL;
    end->last_at = omq_clock_elapsed();
}

static const struct omq_link_handler handler = {.up = on_up, .frame = on_frame, .down = on_down};

static void on_accepted(void *ctx, int fd) {
    struct pair *p = ctx;
    p->far_fd = fd;
    p->far.link = omq_link_accept(p->context, fd, &handler, &p->far);
}

static void start(struct pair *p, const struct test_loop *loop, struct omq_transport *transport) {
    static const uint8_t seed[OMQ_SIGN_KEY_LEN] = {1};
    uint8_t identity[OMQ_SIGN_KEY_LEN];
    struct omq_endpoint_text address;
    struct omq_link_options options = {"test/1", seed, OMQ_MIB, 64 * OMQ_MIB, OMQ_MINUTE};
    omq_sign_public(identity, seed);
    *p = (struct pair){.context = omq_link_context_new(transport, &options)};
    p->listener = omq_listener_new(loop->base, test_listen(&address), on_accepted, p);
    p->near.link = omq_link_dial(p->context, address.text, identity, &handler, &p->near);
    run_until(loop, p->near.up && p->far.up);
    assert_ok(omq_schedule_new(&p->schedule, p->near.link, NULL));
}

static void stop(struct pair *p) {
    omq_schedule_free(p->schedule);
    omq_link_close(p->near.link);
    omq_link_close(p->far.link);
    omq_listener_free(p->listener);
    omq_link_context_free(p->context);
    omq_buf_free(&p->near.firsts);
    omq_buf_free(&p->far.firsts);
}

static void put(struct pair *p, omq_time at, uint64_t key, const char *text) {
    omq_schedule_put(p->schedule, at, key, (struct omq_link_frame){1, omq_bytes_of(text)});
}

static void frames_leave_together_and_on_time_while_the_loop_stands_still(void **state) {
    const struct test_loop *loop = *state;
    struct pair p;
    int bytes = 0;
    start(&p, loop, loop->tcp);
    omq_time at = omq_clock_elapsed() + 500 * OMQ_MS;
    put(&p, at + OMQ_HOUR, 0, "z");
    put(&p, at, 3, "c");
    put(&p, at, 1, "x");
    put(&p, at, 2, "y");
    put(&p, at - OMQ_SECOND, 1, "a");
    put(&p, at + OMQ_HOUR, 2, "b");
    assert_int_equal(poll(&(struct pollfd){p.far_fd, POLLIN, 0}, 1, 60000), 1);
    assert_true(omq_clock_elapsed() >= at);
    assert_int_equal(ioctl(p.far_fd, FIONREAD, &bytes), 0);
    assert_int_equal(bytes, 3 * (1 + OVERHEAD));
    run_until(loop, p.far.firsts.len == 3);
    assert_string_equal(omq_buf_text(&p.far.firsts), "abc");
    stop(&p);
}

/* limit: Links: Frames that wait for their time */
static void a_frame_that_has_left_is_overdue_or_finds_no_room_is_dropped(void **state) {
    const struct test_loop *loop = *state;
    struct pair p;
    start(&p, loop, loop->tcp);
    put(&p, omq_clock_elapsed(), 1, "a");
    run_until(loop, p.far.firsts.len == 1);
    put(&p, omq_clock_elapsed(), 1, "x");
    put(&p, omq_clock_elapsed() - OMQ_SECOND - OMQ_MS, 2, "y");
    put(&p, omq_clock_elapsed(), 3, "b");
    run_until(loop, p.far.firsts.len >= 2);

    for (uint64_t key = 100; key < 100 + 4095; key++)
        put(&p, omq_clock_elapsed() + OMQ_HOUR, key, "w");
    put(&p, omq_clock_elapsed() + 500 * OMQ_MS, 5, "c");
    put(&p, omq_clock_elapsed(), 4, "z");
    run_until(loop, p.far.firsts.len >= 3);
    assert_string_equal(omq_buf_text(&p.far.firsts), "abc");
    stop(&p);
}

/* The thread's share is more than the socket holds, and the loop uses the link meanwhile. */
static void the_thread_and_the_loop_share_a_link(void **state) {
    static const uint8_t large[128 * OMQ_KIB];
    const struct test_loop *loop = *state;
    struct pair p;
    start(&p, loop, loop->tcp);
    for (uint64_t i = 1; i <= 100; i++) {
        omq_schedule_put(p.schedule, omq_clock_elapsed(), i,
                         (struct omq_link_frame){1, OMQ_BYTES(large, sizeof large)});
        assert_ok(omq_link_send(p.near.link, 1, omq_bytes_of("n")));
        assert_ok(omq_link_send(p.far.link, 1, omq_bytes_of("f")));
        run_until(loop, p.near.firsts.len == i);
    }
    run_until(loop, p.far.firsts.len == 200);
    omq_time at = omq_clock_elapsed();
    for (uint64_t key = 101; key <= 200; key++)
        omq_schedule_put(p.schedule, at, key,
                         (struct omq_link_frame){1, OMQ_BYTES(large, sizeof large)});
    run_until(loop, p.far.firsts.len == 300);
    stop(&p);
}

static void a_delayed_link_keeps_its_order_and_closes_last(void **state) {
    const struct test_loop *loop = *state;
    struct omq_transport_config config = {
        .kind = OMQ_TRANSPORT_TCP, .link_delay = 40 * OMQ_MS, .link_jitter = 20 * OMQ_MS};
    struct omq_transport *slow = NULL;
    struct pair p;
    assert_ok(omq_transport_new(&slow, loop->base, &config, loop->dir, NULL));
    start(&p, loop, slow);
    omq_time began = omq_clock_elapsed(), sent = 0;
    assert_ok(omq_link_send(p.far.link, 1, omq_bytes_of("f")));
    run_until(loop, p.near.firsts.len);
    assert_true(p.near.last_at - began >= config.link_delay);
    for (uint8_t i = 0; i < 250; i++) {
        sent = omq_clock_elapsed();
        assert_true(omq_link_write(p.near.link, &(struct omq_link_frame){1, OMQ_BYTES(&i, 1)}, 1));
        event_base_loop(loop->base, EVLOOP_NONBLOCK);
    }
    omq_schedule_free(p.schedule);
    omq_link_close(p.near.link);
    p.schedule = NULL;
    p.near.link = NULL;
    run_until(loop, !p.far.link);
    /* The jitters would add up to 5 s. */
    assert_in_range(p.far.last_at - sent, config.link_delay, 2500 * OMQ_MS);
    assert_int_equal(p.far.firsts.len, 250);
    for (size_t i = 0; i < 250; i++)
        assert_int_equal(p.far.firsts.data[i], i);
    stop(&p);
    omq_transport_free(slow);
}

static void count_bytes(void *ctx, struct omq_bytes bytes) {
    *(size_t *)ctx += bytes.len;
}

/* limit: Links: Bytes that a delayed link holds */
static void jitter_alone_delays_and_a_delay_holds_only_so_much(void **state) {
    static const uint8_t piece[64 * OMQ_KIB];
    const struct test_loop *loop = *state;
    int fds[2];
    size_t arrived = 0, written = 0;
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, fds), 0);
    struct omq_delay *delay = omq_delay_new(
        loop->base, fds[0], (struct omq_latency){.jitter = 4 * OMQ_MS}, count_bytes, &arrived);
    omq_time began = omq_clock_elapsed();
    for (size_t i = 1; i <= 100; i++) {
        assert_int_equal(write(fds[1], piece, 1), 1);
        run_until(loop, arrived == i);
    }
    assert_true(omq_clock_elapsed() - began > 100 * 2 * OMQ_MS);
    omq_delay_free(delay);

    delay = omq_delay_new(loop->base, fds[0], (struct omq_latency){.delay = OMQ_HOUR}, count_bytes,
                          &arrived);
    for (ssize_t n; written < 32 * OMQ_MIB && (n = write(fds[1], piece, sizeof piece)) > 0;) {
        written += (size_t)n;
        event_base_loop(loop->base, EVLOOP_NONBLOCK);
    }
    assert_in_range(written, 8 * OMQ_MIB, 16 * OMQ_MIB);
    omq_delay_free(delay);
    close(fds[0]);
    close(fds[1]);
}

static void a_delay_is_refused_under_tor(void **state) {
    struct omq_diag diag;
    (void)state;
    assert_int_equal(omq_transport_check(&(struct omq_transport_config){.link_delay = 1}, &diag),
                     OMQ_ERR_CONFIG);
    assert_contains(diag.cause, "tor.link_delay works only with the tcp transport");
    assert_int_equal(omq_transport_check(&(struct omq_transport_config){.link_jitter = 1}, &diag),
                     OMQ_ERR_CONFIG);
    assert_contains(diag.cause, "tor.link_jitter");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_loop(frames_leave_together_and_on_time_while_the_loop_stands_still),
        test_with_loop(a_frame_that_has_left_is_overdue_or_finds_no_room_is_dropped),
        test_with_loop(the_thread_and_the_loop_share_a_link),
        test_with_loop(a_delayed_link_keeps_its_order_and_closes_last),
        test_with_loop(jitter_alone_delays_and_a_delay_holds_only_so_much),
        cmocka_unit_test(a_delay_is_refused_under_tor),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
