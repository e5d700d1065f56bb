/* TLS links over loopback, and mix mode's two ends of them. */
#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"
#include "mixnet/io/frame.h"
#include "mixnet/io/link_listener.h"
#include "mixnet/io/uplink.h"
#include "net/link.h"
#include "net/socket.h"
#include "tests/support/loop.h"

static const uint8_t mix_seed[OMQ_SIGN_KEY_LEN] = {1}, other_seed[OMQ_SIGN_KEY_LEN] = {2};

/* A link listener that sends every packet back. */
struct mix {
    struct omq_link_listener *listener;
    struct omq_node node;
    bool full;
    struct omq_peer last;
};

static bool admit(void *ctx, const struct omq_peer *peer) {
    struct mix *mix = ctx;
    mix->last = *peer;
    return !mix->full;
}

static void echo(void *ctx, const struct omq_peer *from, struct omq_bytes packet) {
    struct mix *mix = ctx;
    assert_true(omq_link_listener_send(mix->listener, from, packet));
}

static void start_mix(struct mix *mix, const struct test_loop *loop) {
    struct omq_endpoint_text address;
    int fd = test_listen(&address);
    *mix = (struct mix){0};
    snprintf(mix->node.address, sizeof mix->node.address, "%s", address.text);
    omq_sign_public(mix->node.identity, mix_seed);
    mix->listener = omq_link_listener_new(
        loop->tcp, fd, mix_seed,
        &(struct omq_link_listener_handler){.ctx = mix, .admit = admit, .packet = echo});
}

/* What either kind of dialler has seen. */
struct seen {
    size_t ups, downs, turned_away, frames, drains;
    uint8_t type, id[OMQ_ID_LEN];
    struct omq_buf bytes;
    omq_time asked, theirs;
    struct omq_diag why;
};

static void uplink_packet(void *ctx, struct omq_bytes packet) {
    struct seen *seen = ctx;
    seen->frames++;
    omq_buf_put(&seen->bytes, packet.data, packet.len);
}

static void uplink_up(void *ctx, const uint8_t link[static OMQ_ID_LEN]) {
    struct seen *seen = ctx;
    seen->ups++;
    memcpy(seen->id, link, OMQ_ID_LEN);
}

static void uplink_down(void *ctx, bool no_room) {
    struct seen *seen = ctx;
    seen->downs++;
    seen->turned_away += no_room;
}

static void uplink_clock(void *ctx, omq_time asked, omq_time theirs) {
    struct seen *seen = ctx;
    seen->asked = asked;
    seen->theirs = theirs;
}

static struct omq_uplink *start_uplink(const struct test_loop *loop, const uint8_t *seed,
                                       const struct omq_node *to, struct seen *seen) {
    struct omq_uplink_handler handler = {.ctx = seen,
                                         .packet = uplink_packet,
                                         .up = uplink_up,
                                         .down = uplink_down,
                                         .clock = uplink_clock};
    return omq_uplink_new(loop->tcp, seed, to, &handler);
}

/* A frame that is too long is among those that are out of place, below. */
/* limit: Links: A mix-mode frame */
static void a_gateway_exchanges_packets_in_order_and_learns_the_clock(void **state) {
    const struct test_loop *loop = *state;
    struct mix mix;
    struct seen seen = {0};
    struct omq_buf sent = {0};
    start_mix(&mix, loop);
    struct omq_uplink *uplink = start_uplink(loop, NULL, &mix.node, &seen);
    assert_false(omq_uplink_send(uplink, omq_bytes_of("too early")));
    run_until(loop, seen.theirs);
    assert_null(omq_uplink_problem(uplink));
    assert_in_range(seen.theirs, seen.asked, omq_clock_utc());
    assert_int_equal(mix.last.kind, OMQ_PEER_GATEWAY);
    assert_memory_equal(mix.last.id, seen.id, OMQ_ID_LEN);

    for (size_t i = 0; i < 500; i++) {
        size_t len = i % 50 == 0 ? OMQ_MAX_PACKET : i;
        uint8_t *packet = memset(omq_buf_extend(&sent, len), (int)i, len);
        assert_true(omq_uplink_send(uplink, OMQ_BYTES(packet, len)));
    }
    run_until(loop, seen.frames == 500);
    assert_true(omq_bytes_equal(omq_buf_view(&sent), omq_buf_view(&seen.bytes)));
    omq_uplink_free(uplink);
    run_until(loop, omq_link_listener_count(mix.listener, OMQ_PEER_GATEWAY) == 0);
    assert_false(omq_link_listener_send(mix.listener, &mix.last, omq_bytes_of("gone")));
    omq_link_listener_free(mix.listener);
    omq_buf_free(&sent);
    omq_buf_free(&seen.bytes);
}

static void a_gateway_comes_back_under_a_fresh_id(void **state) {
    const struct test_loop *loop = *state;
    struct mix mix;
    struct seen seen = {0};
    start_mix(&mix, loop);
    mix.full = true;
    struct omq_uplink *uplink = start_uplink(loop, NULL, &mix.node, &seen);
    run_until(loop, seen.turned_away);
    assert_contains(omq_uplink_problem(uplink)->cause, "no room");
    mix.full = false;
    run_until(loop, seen.ups == 1);
    struct omq_peer first = mix.last;
    omq_link_listener_drop(mix.listener, &first);
    run_until(loop, seen.ups == 2);
    assert_memory_not_equal(first.id, seen.id, OMQ_ID_LEN);
    omq_uplink_free(uplink);
    omq_link_listener_free(mix.listener);
}

static void a_node_is_known_by_the_identity_it_proves(void **state) {
    const struct test_loop *loop = *state;
    struct mix mix;
    struct seen old = {0}, new = {0};
    uint8_t identity[OMQ_SIGN_KEY_LEN], id[OMQ_ID_LEN];
    omq_sign_public(identity, other_seed);
    omq_node_id(id, identity);
    start_mix(&mix, loop);
    struct omq_uplink *first = start_uplink(loop, other_seed, &mix.node, &old);
    run_until(loop, old.ups);
    assert_int_equal(mix.last.kind, OMQ_PEER_NODE);
    assert_memory_equal(mix.last.id, id, OMQ_ID_LEN);
    struct omq_peer as_gateway = mix.last;
    as_gateway.kind = OMQ_PEER_GATEWAY;
    assert_false(omq_link_listener_send(mix.listener, &as_gateway, omq_bytes_of("x")));

    struct omq_uplink *second = start_uplink(loop, other_seed, &mix.node, &new);
    run_until(loop, old.downs);
    assert_int_equal(omq_link_listener_count(mix.listener, OMQ_PEER_NODE), 1);
    omq_uplink_free(first);
    omq_uplink_free(second);
    omq_link_listener_free(mix.listener);
}

static void another_identity_is_refused(void **state) {
    const struct test_loop *loop = *state;
    struct mix mix;
    struct seen seen = {0};
    start_mix(&mix, loop);
    omq_sign_public(mix.node.identity, other_seed);
    struct omq_uplink *uplink = start_uplink(loop, NULL, &mix.node, &seen);
    run_until(loop, seen.downs);
    assert_int_equal(seen.ups, 0);
    assert_contains(omq_uplink_problem(uplink)->cause, "identity key");
    omq_uplink_free(uplink);
    omq_link_listener_free(mix.listener);
}

static void link_up(void *ctx) {
    ((struct seen *)ctx)->ups++;
}

static void link_frame(void *ctx, uint8_t type, struct omq_bytes body) {
    struct seen *seen = ctx;
    (void)body;
    seen->frames++;
    seen->type = type;
}

static void link_down(void *ctx, const struct omq_diag *why) {
    struct seen *seen = ctx;
    seen->downs++;
    seen->why = *why;
}

static void link_drained(void *ctx) {
    ((struct seen *)ctx)->drains++;
}

static const struct omq_link_options plain = {OMQ_MIX_PROTOCOL, NULL, 100, 10000, OMQ_MINUTE};

/* Returns once the link is up or down. */
static struct omq_link *dial(const struct test_loop *loop, struct omq_link_context *context,
                             const struct mix *mix, struct seen *seen) {
    static const struct omq_link_handler handler = {
        .up = link_up, .frame = link_frame, .down = link_down, .drained = link_drained};
    *seen = (struct seen){0};
    struct omq_link *link =
        omq_link_dial(context, mix->node.address, mix->node.identity, &handler, seen);
    run_until(loop, seen->ups || seen->downs);
    return link;
}

static void frames_out_of_place_close_the_link(void **state) {
    static const uint8_t zeros[OMQ_MAX_PACKET + 1];
    static const struct {
        bool after_hello;
        uint8_t type;
        size_t len;
    } cases[] = {
        {false, OMQ_FRAME_PACKET, 10},
        {false, OMQ_FRAME_PING, 0},
        {false, OMQ_FRAME_HELLO, 0},
        {false, OMQ_FRAME_HELLO, 17},
        {true, OMQ_FRAME_HELLO, OMQ_ID_LEN},
        {true, OMQ_FRAME_PING, 8},
        {true, OMQ_FRAME_PONG, 8},
        {true, 99, 0},
        {true, OMQ_FRAME_PACKET, sizeof zeros},
    };
    const struct test_loop *loop = *state;
    struct omq_link_context *context = omq_link_context_new(loop->tcp, &plain);
    struct mix mix;
    struct seen seen;
    start_mix(&mix, loop);
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_link *link = dial(loop, context, &mix, &seen);
        if (cases[i].after_hello)
            assert_ok(omq_link_send(link, OMQ_FRAME_HELLO, OMQ_BYTES(zeros, OMQ_ID_LEN)));
        assert_ok(omq_link_send(link, cases[i].type, OMQ_BYTES(zeros, cases[i].len)));
        run_until(loop, seen.downs);
        assert_int_equal(seen.frames, cases[i].after_hello);
    }
    omq_link_context_free(context);
    omq_link_listener_free(mix.listener);
}

static void a_link_id_in_use_is_refused(void **state) {
    const struct test_loop *loop = *state;
    struct omq_link_context *context = omq_link_context_new(loop->tcp, &plain);
    struct mix mix;
    struct seen owner = {0}, second;
    start_mix(&mix, loop);
    struct omq_uplink *uplink = start_uplink(loop, NULL, &mix.node, &owner);
    run_until(loop, owner.ups);
    struct omq_link *link = dial(loop, context, &mix, &second);
    assert_ok(omq_link_send(link, OMQ_FRAME_HELLO, OMQ_BYTES(owner.id, OMQ_ID_LEN)));
    run_until(loop, second.downs);
    assert_int_equal(second.frames + owner.downs, 0);
    omq_uplink_free(uplink);
    omq_link_context_free(context);
    omq_link_listener_free(mix.listener);
}

static void another_version_and_silence_are_named(void **state) {
    const struct test_loop *loop = *state;
    struct omq_link_options newer = plain, impatient = plain;
    newer.protocol = "omq-mix/2";
    impatient.silence = 10 * OMQ_MS;
    const struct omq_link_options *options[] = {&newer, &impatient};
    const char *causes[] = {"does not speak omq-mix/2", "silent for 10ms"};
    struct mix mix;
    struct seen seen;
    start_mix(&mix, loop);
    for (size_t i = 0; i < OMQ_COUNT(options); i++) {
        struct omq_link_context *context = omq_link_context_new(loop->tcp, options[i]);
        dial(loop, context, &mix, &seen);
        run_until(loop, seen.downs);
        assert_contains(seen.why.cause, causes[i]);
        omq_link_context_free(context);
    }
    omq_link_listener_free(mix.listener);
}

/* Four bytes of header and 22 of TLS, however many frames leave together. */
static void each_frame_costs_the_same_and_the_queue_is_bounded(void **state) {
    const struct test_loop *loop = *state;
    struct omq_link_context *context = omq_link_context_new(loop->tcp, &plain);
    struct omq_bytes sixteen = omq_bytes_of("0123456789abcdef");
    struct mix mix;
    struct seen seen;
    start_mix(&mix, loop);
    struct omq_link *link = dial(loop, context, &mix, &seen);
    assert_ok(omq_link_send(link, OMQ_FRAME_HELLO, sixteen));
    run_until(loop, seen.type == OMQ_FRAME_WELCOME);
    size_t count = 0;
    while (omq_link_send(link, OMQ_FRAME_PACKET, sixteen) == OMQ_OK)
        assert_int_equal(omq_link_queued(link), ++count * (16 + 4 + 22));
    assert_int_equal(count, plain.max_queue / (16 + 4 + 22) + 1);
    seen.drains = 0;
    run_until(loop, seen.drains && seen.frames == 1 + count);
    omq_link_close(link);
    omq_link_context_free(context);
    omq_link_listener_free(mix.listener);
}

static const uint8_t largest[OMQ_MAX_PACKET];

/* The loop does not run, so nothing is sent. Each returns how many packets were taken. */
static size_t fill_uplink(struct omq_uplink *uplink) {
    size_t count = 0;
    while (count < 10000 && omq_uplink_send(uplink, OMQ_BYTES(largest, sizeof largest)))
        count++;
    return count;
}

static size_t fill_link_listener(struct mix *mix, const struct omq_peer *to) {
    size_t count = 0;
    while (count < 10000 &&
           omq_link_listener_send(mix->listener, to, OMQ_BYTES(largest, sizeof largest)))
        count++;
    return count;
}

static void assert_fills(size_t packets, size_t queue) {
    assert_in_range(packets * sizeof largest, queue - queue / 100, queue + sizeof largest);
}

static void count_packet(void *ctx, struct omq_bytes packet) {
    ((struct seen *)ctx)->frames += packet.len == sizeof largest;
}

static struct omq_uplink *start_counting(const struct test_loop *loop, const uint8_t *seed,
                                         const struct mix *mix, struct seen *seen) {
    *seen = (struct seen){0};
    struct omq_uplink *uplink = omq_uplink_new(loop->tcp, seed, &mix->node,
                                               &(struct omq_uplink_handler){.ctx = seen,
                                                                            .packet = count_packet,
                                                                            .up = uplink_up,
                                                                            .down = uplink_down,
                                                                            .clock = uplink_clock});
    run_until(loop, seen->theirs);
    return uplink;
}

/* limit: Links: Unsent bytes on a link */
static void a_full_link_drops_packets_and_sends_those_that_it_took(void **state) {
    const struct test_loop *loop = *state;
    for (int is_node = 0; is_node < 2; is_node++) {
        size_t queue = (is_node ? 64 : 4) * OMQ_MIB;
        struct mix mix;
        struct seen seen;
        start_mix(&mix, loop);
        struct omq_uplink *uplink = start_counting(loop, is_node ? other_seed : NULL, &mix, &seen);
        size_t back = fill_link_listener(&mix, &mix.last);
        assert_fills(back, queue);
        run_until(loop, seen.frames == back);
        size_t forth = fill_uplink(uplink);
        assert_fills(forth, queue);
        run_until(loop, seen.frames == back + forth);
        assert_int_equal(seen.downs, 0);
        omq_uplink_free(uplink);
        omq_link_listener_free(mix.listener);
    }
}

/* limit: Links: Unsent bytes to all */
static void gateways_that_do_not_read_share_one_bound(void **state) {
    const struct test_loop *loop = *state;
    struct {
        struct omq_uplink *uplink;
        struct omq_peer peer;
        struct seen seen;
    } gateways[128 / 4 + 1], *last = &gateways[OMQ_COUNT(gateways) - 1];
    struct mix mix;
    start_mix(&mix, loop);
    for (size_t i = 0; i < OMQ_COUNT(gateways); i++) {
        gateways[i].uplink = start_counting(loop, NULL, &mix, &gateways[i].seen);
        gateways[i].peer = mix.last;
    }
    size_t total = 0;
    for (size_t i = 0; &gateways[i] != last; i++)
        total += fill_link_listener(&mix, &gateways[i].peer);
    assert_fills(total, 128 * OMQ_MIB);
    assert_int_equal(fill_link_listener(&mix, &last->peer), 1);
    for (size_t i = 0; &gateways[i] != last; i++) {
        omq_uplink_free(gateways[i].uplink);
        omq_link_listener_drop(mix.listener, &gateways[i].peer);
    }
    run_until(loop, last->seen.frames == 1);
    assert_fills(fill_link_listener(&mix, &last->peer), 4 * OMQ_MIB);
    omq_uplink_free(last->uplink);
    omq_link_listener_free(mix.listener);
}

/* limit: Links: Links that have not */
static void idle_connections_cannot_keep_a_gateway_out(void **state) {
    const struct test_loop *loop = *state;
    int idle[256];
    struct mix mix;
    struct seen seen = {0};
    struct omq_endpoint endpoint;
    char byte = 0;
    start_mix(&mix, loop);
    assert_ok(omq_endpoint_parse(&endpoint, mix.node.address, NULL));
    for (size_t i = 0; i < OMQ_COUNT(idle); i++)
        idle[i] = omq_socket_connect(&endpoint);
    struct omq_uplink *uplink = start_uplink(loop, NULL, &mix.node, &seen);
    run_until(loop, seen.ups);
    assert_int_equal(read(idle[0], &byte, 1), 0);
    assert_int_equal(read(idle[1], &byte, 1), -1);
    for (size_t i = 0; i < OMQ_COUNT(idle); i++)
        close(idle[i]);
    omq_uplink_free(uplink);
    omq_link_listener_free(mix.listener);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        test_with_loop(a_gateway_exchanges_packets_in_order_and_learns_the_clock),
        test_with_loop(a_gateway_comes_back_under_a_fresh_id),
        test_with_loop(a_node_is_known_by_the_identity_it_proves),
        test_with_loop(another_identity_is_refused),
        test_with_loop(frames_out_of_place_close_the_link),
        test_with_loop(a_link_id_in_use_is_refused),
        test_with_loop(another_version_and_silence_are_named),
        test_with_loop(each_frame_costs_the_same_and_the_queue_is_bounded),
        test_with_loop(a_full_link_drops_packets_and_sends_those_that_it_took),
        test_with_loop(gateways_that_do_not_read_share_one_bound),
        test_with_loop(idle_connections_cannot_keep_a_gateway_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
