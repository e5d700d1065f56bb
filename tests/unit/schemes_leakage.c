#include <math.h>

#include "lab/schemes/measure.h"
#include "lab/schemes/multipath.h"
#include "tests/support/unit.h"

enum { SYMBOL, PRICE, VOLUME };

static struct omq_attack_yield attack(const struct omq_scheme *scheme, size_t events,
                                      size_t filters) {
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_dataset data = {0};
    omq_dataset_make_quotes(&data, events, rng);
    omq_dataset_make_filters(&data, filters, rng);
    struct omq_attack_yield result =
        scheme ? omq_measure(scheme, &data, 1, rng).recovered : omq_measure_baseline(&data);
    omq_dataset_free(&data);
    return result;
}

static void gcds_break_aspe_and_paillier_outright(void **state) {
    (void)state;
    assert_true(attack(&omq_scheme_aspe, 100, 20).exact == 1);
    assert_true(attack(&omq_scheme_paillier, 100, 20).exact == 1);
    assert_true(attack(&omq_scheme_trusted, 100, 20).exact == 1);
    assert_true(attack(NULL, 100, 20).exact < 0.15);
}

static void one_known_event_unmasks_sde_numbers(void **state) {
    (void)state;
    struct omq_attack_yield r = attack(&omq_scheme_sde, 20, 1);
    assert_true(r.by_attribute[PRICE] == 1 && r.by_attribute[VOLUME] == 1 &&
                r.by_attribute[SYMBOL] < 1);
}

static void sorting_decodes_ore_where_values_are_dense(void **state) {
    (void)state;
    struct omq_attack_yield r = attack(&omq_scheme_ore, 1000, 100);
    assert_true(r.by_attribute[VOLUME] > 0.95 && r.by_attribute[PRICE] < 0.7 && r.near > 0.95);
}

static void tokens_leak_frequencies_and_covers_add_order(void **state) {
    (void)state;
    struct omq_attack_yield few = attack(&omq_scheme_tokens, 1000, 1),
                            many = attack(&omq_scheme_tokens, 1000, 1000);
    assert_true(few.by_attribute[SYMBOL] > attack(NULL, 1000, 1).by_attribute[SYMBOL] + 0.1);
    assert_true(few.by_attribute[VOLUME] < 0.5 && many.by_attribute[VOLUME] > 0.9);
}

static void split_keys_are_exposed_as_the_binomial_says(void **state) {
    static const struct {
        struct omq_multipath_study setup;
        double exposed, blocked, messages;
    } cases[] = {
        {{1, 1, 2, 0.1}, 0.19, 0.19, 3},
        {{3, 2, 1, 0.5}, 0.5, 0.5, 6},
        {{3, 3, 2, 0.5}, 27.0 / 64, 63.0 / 64, 9},
        {{5, 3, 2, 0}, 0, 0, 15},
        {{5, 5, 1, 1}, 1, 1, 10},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_seeded seeded;
        struct omq_multipath_result r =
            omq_multipath_measure(&cases[i].setup, 1000, omq_seeded_rng(&seeded, i));
        assert_true(fabs(r.expected - cases[i].exposed) < 1e-9 && r.messages == cases[i].messages);
        assert_true(fabs(r.exposed.value - cases[i].exposed) < 0.05);
        assert_true(fabs(r.blocked.value - cases[i].blocked) < 0.05);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gcds_break_aspe_and_paillier_outright),
        cmocka_unit_test(one_known_event_unmasks_sde_numbers),
        cmocka_unit_test(sorting_decodes_ore_where_values_are_dense),
        cmocka_unit_test(tokens_leak_frequencies_and_covers_add_order),
        cmocka_unit_test(split_keys_are_exposed_as_the_binomial_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
