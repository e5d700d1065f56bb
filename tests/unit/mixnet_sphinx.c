#include "base/text.h"
#include "mixnet/packet/request.h"
#include "tests/support/events.h"
#include "tests/support/unit.h"

#define HOPS OMQ_SPHINX_MAX_HOPS
#define LARGE 2048

static const struct omq_suite *const suite = &omq_suite_standard;

/* One request and the means to follow it. Hop i has the secret key of 32 bytes i + 1. */
static struct {
    struct omq_kem_key *keys[HOPS];
    struct omq_buf submission, packet;
    struct omq_reply_secret secret;
} trip;

static void note(struct omq_buf *text, const char *name, const void *data, size_t len) {
    omq_buf_printf(text, "%s ", name);
    omq_text_put_hex(text, OMQ_BYTES(data, len));
    omq_buf_printf(text, "\n");
}

static int setup(void **state) {
    uint8_t secret[OMQ_KEM_LEN], public_keys[HOPS][OMQ_KEM_LEN];
    struct omq_path out = {.epoch = 7, .len = HOPS}, back = {.epoch = 7, .len = HOPS - 1};
    struct omq_request request = {OMQ_REQUEST_PUBLISH, .space = "space", .id = "chain"};
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_buf event = {0};
    (void)state;
    for (uint8_t i = 0; i < (uint8_t)HOPS; i++) {
        memset(secret, i + 1, sizeof secret);
        trip.keys[i] = omq_kem_key_new(secret);
        omq_kem_public(public_keys[i], secret);
        out.hops[i].key = public_keys[i];
        out.hops[i].route =
            (struct omq_route){i + 1 < HOPS ? OMQ_ROUTE_FORWARD : OMQ_ROUTE_ANSWER, 100U + i, {i}};
    }
    for (uint8_t i = 0; i < OMQ_CASCADE_LEN; i++) {
        back.hops[i].key = public_keys[HOPS - 2 - i];
        back.hops[i].route =
            (struct omq_route){i + 2 < HOPS ? OMQ_ROUTE_BACK : OMQ_ROUTE_DELIVER, 200U + i, {i}};
    }
    test_event_write(&event, (struct test_event){1, 2, 3, OMQ_EVENT_RETAIN, 40});
    omq_buf_bytes32(&trip.submission, omq_buf_view(&event));
    omq_buf_free(&event);
    request.data = omq_buf_view(&trip.submission);
    assert_ok(omq_sphinx_reply_block(suite, &request.reply_block, &trip.secret, &back, rng));
    omq_request_write(&trip.packet, LARGE, &request);
    return (int)omq_sphinx_wrap(suite, trip.packet.data, LARGE, &out, rng);
}

static int teardown(void **state) {
    (void)state;
    for (size_t i = 0; i < HOPS; i++)
        omq_kem_key_free(trip.keys[i]);
    omq_buf_free(&trip.submission);
    omq_buf_free(&trip.packet);
    return 0;
}

/* Passes a request on from a hop, and returns the first that refuses it, or HOPS. */
static size_t pass(uint8_t *packet, size_t from, size_t to) {
    for (size_t hop = from; hop < to; hop++) {
        struct omq_unwrapped got;
        if (omq_sphinx_unwrap(suite, trip.keys[hop], packet, LARGE, &got) != OMQ_OK)
            return hop;
        assert_true(got.epoch == 7 && got.route.time == 100 + hop && got.route.next[0] == hop);
    }
    return HOPS;
}

static void answer(struct omq_buf *packet, struct omq_buf *text) {
    struct omq_reply reply = {.log = 9, .head = 8, .incarnation = 7, .count = 1};
    struct omq_request request;
    struct omq_unwrapped got;
    omq_buf_put(packet, trip.packet.data, LARGE);
    note(text, "request", packet->data, packet->len);
    assert_int_equal(pass(packet->data, 0, HOPS), HOPS);
    assert_ok(omq_request_parse(&request, omq_buf_view(packet)));
    assert_true(omq_bytes_equal(request.data, omq_buf_view(&trip.submission)));
    note(text, "data", request.data.data, request.data.len);
    packet->len = 0;
    omq_reply_write(packet, OMQ_SMALL_PACKET, &reply);
    omq_sphinx_reply(suite, packet->data, packet->len, &request.reply_block);
    note(text, "reply", packet->data, packet->len);
    for (size_t hop = HOPS - 1; hop-- > 0;)
        assert_ok(omq_sphinx_unwrap(suite, trip.keys[hop], packet->data, packet->len, &got));
    assert_int_equal(got.route.command, OMQ_ROUTE_DELIVER);
    note(text, "delivered", packet->data, packet->len);
}

static void a_round_trip_matches_the_stored_sample(void **state) {
    struct omq_buf packet = {0}, text = {0}, sample = {0};
    struct omq_reply reply;
    (void)state;
    omq_buf_printf(&text, "# A publish and its reply. The secret key of hop n, from 1 to 4, is 32 "
                          "bytes of value n.\n");
    answer(&packet, &text);
    assert_memory_equal(omq_sphinx_reply_id(omq_buf_view(&packet)), trip.secret.id, OMQ_ID_LEN);
    assert_ok(omq_sphinx_open_reply(suite, packet.data, packet.len, &trip.secret));
    assert_ok(omq_reply_parse(&reply, omq_buf_view(&packet)));
    assert_true(reply.log == 9 && reply.head == 8 && reply.incarnation == 7 && reply.count == 1);
    test_read("samples/packet-v1", &sample);
    assert_true(omq_bytes_equal(omq_buf_view(&text), omq_buf_view(&sample)));
    omq_buf_free(&packet);
    omq_buf_free(&text);
    omq_buf_free(&sample);
}

static void a_changed_header_stops_at_once_and_a_changed_payload_at_the_matcher(void **state) {
    uint8_t arriving[LARGE], changed[LARGE];
    (void)state;
    memcpy(arriving, trip.packet.data, LARGE);
    for (size_t hop = 0; hop < HOPS; hop++) {
        for (size_t at = 0; at < LARGE; at += at < OMQ_SPHINX_BODY_AT ? 1 : 97) {
            memcpy(changed, arriving, LARGE);
            changed[at] ^= (uint8_t)(0x80 >> (at + hop) % 8);
            assert_int_equal(pass(changed, hop, HOPS), at < OMQ_SPHINX_HEADER_LEN ? hop : HOPS - 1);
        }
        assert_int_equal(pass(arriving, hop, hop + 1), HOPS);
    }
}

static void a_changed_reply_is_refused_by_the_gateway(void **state) {
    struct omq_buf packet = {0}, text = {0};
    (void)state;
    answer(&packet, &text);
    packet.data[packet.len - 1] ^= 1;
    assert_int_equal(omq_sphinx_open_reply(suite, packet.data, packet.len, &trip.secret),
                     OMQ_ERR_AUTH);
    omq_buf_free(&packet);
    omq_buf_free(&text);
}

static void no_run_of_bytes_survives_a_hop(void **state) {
    enum { SHARED = 5, RUN = 6 }; /* the version and epoch are the same for everyone */
    uint8_t before[LARGE], after[LARGE];
    (void)state;
    memcpy(after, trip.packet.data, LARGE);
    for (size_t hop = 0; hop + 1 < HOPS; hop++) {
        memcpy(before, after, LARGE);
        pass(after, hop, hop + 1);
        for (size_t at = SHARED; at + RUN <= LARGE; at++)
            assert_null(memmem(after, LARGE, before + at, RUN));
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_round_trip_matches_the_stored_sample),
        cmocka_unit_test(a_changed_header_stops_at_once_and_a_changed_payload_at_the_matcher),
        cmocka_unit_test(a_changed_reply_is_refused_by_the_gateway),
        cmocka_unit_test(no_run_of_bytes_survives_a_hop),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}
