#include "mixnet/mix/mix.h"
#include "mix/config.h"
#include "mixnet/mix/packet_keys.h"
#include "mixnet/mix/replay.h"
#include "tests/support/unit.h"

#define EPOCH 1000
#define NOW (EPOCH * OMQ_HOUR + 30 * OMQ_MINUTE)
#define TAGS 99

static const uint8_t secret[OMQ_KEM_LEN] = {1};

static struct {
    struct omq_seeded seeded;
    struct omq_hop hop;
    struct omq_packet_keys keys;
    struct omq_key_ring ring;
    struct omq_mix *mix;
    void *filter;
} rig;

static void *filter(void *ctx, uint32_t epoch, size_t *size) {
    (void)ctx, (void)epoch;
    *size = omq_replay_size(TAGS);
    return rig.filter;
}

static int setup(void **state) {
    (void)state;
    rig.hop = (struct omq_hop){.tags = {NULL, filter}, .rng = omq_seeded_rng(&rig.seeded, 1)};
    omq_config_defaults(omq_params_keys, &rig.hop.params);
    assert_ok(omq_params_finish(&rig.hop.params, NULL));
    rig.filter = omq_alloc(1, omq_replay_size(TAGS));
    rig.keys = (struct omq_packet_keys){OMQ_HOUR, EPOCH};
    memcpy(rig.keys.secrets[0], secret, OMQ_KEM_LEN);
    rig.ring.suite = &omq_suite_standard;
    omq_key_ring_set(&rig.ring, &rig.keys, (struct omq_epochs){EPOCH, EPOCH});
    rig.mix = omq_mix_new(&rig.hop, 64 * OMQ_SMALL_PACKET);
    return 0;
}

static int teardown(void **state) {
    (void)state;
    omq_mix_free(rig.mix);
    omq_key_ring_clear(&rig.ring);
    free(rig.filter);
    return 0;
}

/* The same label makes the same packet. */
static enum omq_err offer(uint8_t label, omq_time time, omq_time now) {
    uint8_t packet[OMQ_SMALL_PACKET] = {0}, key[OMQ_KEM_LEN];
    struct omq_path path = {EPOCH, 1, {{key, {OMQ_ROUTE_FORWARD, time, {label}}}}};
    struct omq_unwrapped unwrapped;
    struct omq_seeded seeded;
    omq_kem_public(key, secret);
    assert_ok(omq_sphinx_wrap(&omq_suite_standard, packet, sizeof packet, &path,
                              omq_seeded_rng(&seeded, label)));
    enum omq_err err = omq_key_ring_unwrap(&rig.ring, packet, sizeof packet, &unwrapped);
    return err ? err : omq_mix_accept(rig.mix, &unwrapped, OMQ_BYTES(packet, sizeof packet), now);
}

static void a_batch_leaves_on_time_and_shuffled_even_when_full(void **state) {
    struct omq_outgoing out;
    size_t count = 0, in_place = 0;
    (void)state;
    for (uint8_t i = 0; i < 64; i++)
        assert_ok(offer(i, NOW + OMQ_SECOND, NOW + i));
    assert_int_equal(offer(64, NOW + OMQ_SECOND, NOW + 64), OMQ_ERR_FULL);
    assert_false(omq_mix_poll(rig.mix, &out, NOW + OMQ_SECOND - 1));
    for (; omq_mix_poll(rig.mix, &out, NOW + OMQ_SECOND); count++)
        in_place += out.next[0] == count || out.next[0] == 63 - count;
    assert_true(count == 64 && in_place < 8);
}

/* limit: Network: A packet's lateness */
static void a_late_packet_joins_the_next_batch_and_a_stale_one_is_refused(void **state) {
    (void)state;
    assert_ok(offer(1, NOW, NOW + 1200 * OMQ_MS));
    assert_int_equal(omq_mix_deadline(rig.mix), NOW + 2 * OMQ_SECOND);
    assert_int_equal(omq_mix_stats(rig.mix).late, 1);
    assert_int_equal(offer(2, NOW, NOW + 11 * OMQ_SECOND + 1), OMQ_ERR_EXPIRED);
    assert_ok(offer(3, NOW, NOW + 11 * OMQ_SECOND));
}

/* limit: Network: A packet's wait */
static void a_wait_is_kept_or_refused(void **state) {
    static const struct {
        enum omq_pace pace;
        omq_time delay, longest;
    } cases[] = {
        {OMQ_PACE_STEADY, OMQ_SECOND, 6 * OMQ_SECOND},
        {OMQ_PACE_STEADY, 100 * OMQ_MS, 4200 * OMQ_MS},
        {OMQ_PACE_STEADY, 10 * OMQ_SECOND, 33 * OMQ_SECOND},
        {OMQ_PACE_EAGER, 50 * OMQ_MS, 800 * OMQ_MS},
    };
    struct omq_outgoing out;
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        omq_time time = cases[i].longest + (cases[i].pace == OMQ_PACE_STEADY ? NOW : 0);
        rig.hop.params.pace = cases[i].pace;
        rig.hop.params.delay = cases[i].delay;
        omq_mix_set_params(rig.mix, &rig.hop.params);
        assert_int_equal(offer((uint8_t)(2 * i), time + 1, NOW), OMQ_ERR_LIMIT);
        assert_ok(offer((uint8_t)(2 * i + 1), time, NOW));
        assert_false(omq_mix_poll(rig.mix, &out, NOW + cases[i].longest - 1));
        assert_true(omq_mix_poll(rig.mix, &out, NOW + cases[i].longest));
    }
}

/* limit: Servers: Packets waiting for release */
static void a_full_queue_drops_arrivals_and_loses_nothing_else(void **state) {
    static const uint8_t packet[4096];
    struct omq_server_config *config = omq_server_config_new();
    struct omq_unwrapped unwrapped = {.epoch = EPOCH, .route = {OMQ_ROUTE_FORWARD, NOW + 1}};
    struct omq_outgoing out;
    size_t count = 256 * OMQ_MIB / sizeof packet;
    (void)state;
    omq_mix_free(rig.mix);
    rig.mix = omq_mix_new(&rig.hop, config->mix.queue);
    omq_server_config_free(config);
    for (size_t i = 0; i <= count; i++) {
        memset(rig.filter, 0, omq_replay_size(TAGS));
        assert_int_equal(omq_mix_accept(rig.mix, &unwrapped, OMQ_BYTES(packet, sizeof packet), NOW),
                         i < count ? OMQ_OK : OMQ_ERR_FULL);
    }
    while (omq_mix_poll(rig.mix, &out, NOW + 1))
        count--;
    assert_int_equal(count, 0);
    assert_ok(offer(1, NOW + 2, NOW + 1));
}

static void a_replay_is_refused_even_after_a_restart(void **state) {
    (void)state;
    assert_ok(offer(1, NOW + 1, NOW));
    assert_int_equal(offer(1, NOW + 1, NOW), OMQ_ERR_REPLAY);
    omq_mix_free(rig.mix);
    rig.mix = omq_mix_new(&rig.hop, OMQ_MIB);
    assert_int_equal(offer(1, NOW + 1, NOW), OMQ_ERR_REPLAY);
    for (uint8_t i = 2; i <= TAGS; i++)
        assert_ok(offer(i, NOW + 1, NOW));
    assert_int_equal(offer(TAGS + 1, NOW + 1, NOW), OMQ_ERR_FULL);
}

static void a_closed_filter_refuses_everything(void **state) {
    (void)state;
    omq_replay_close(rig.filter);
    assert_int_equal(offer(1, NOW + 1, NOW), OMQ_ERR_FULL);
}

static void a_key_works_through_its_grace_and_no_longer(void **state) {
    omq_time end = (EPOCH + 1) * OMQ_HOUR + omq_params_grace(&rig.hop.params);
    (void)state;
    assert_ok(offer(1, end, end - 1));
    assert_int_equal(offer(2, end + 1, end), OMQ_ERR_EXPIRED);
    omq_key_ring_set(&rig.ring, &rig.keys, omq_hop_epochs(&rig.hop.params, end));
    assert_int_equal(offer(3, NOW + 1, NOW), OMQ_ERR_EXPIRED);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_batch_leaves_on_time_and_shuffled_even_when_full, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(
            a_late_packet_joins_the_next_batch_and_a_stale_one_is_refused, setup, teardown),
        cmocka_unit_test_setup_teardown(a_wait_is_kept_or_refused, setup, teardown),
        cmocka_unit_test_setup_teardown(a_full_queue_drops_arrivals_and_loses_nothing_else, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_replay_is_refused_even_after_a_restart, setup, teardown),
        cmocka_unit_test_setup_teardown(a_closed_filter_refuses_everything, setup, teardown),
        cmocka_unit_test_setup_teardown(a_key_works_through_its_grace_and_no_longer, setup,
                                        teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
