/* What every scheme must do, and then the checks that are each one's own. */

#include "lab/schemes/containment.h"
#include "lab/schemes/matrix.h"
#include "lab/schemes/measure.h"
#include "tests/support/unit.h"

static struct omq_seeded seeded;

static struct omq_box random_box(const struct omq_domain *domain, struct omq_rng rng) {
    struct omq_box box = {0};
    for (uint64_t tests = 1 + omq_rng_below(rng, (1U << domain->count) - 1), a = 0;
         a < domain->count; a++) {
        uint64_t x = omq_rng_below(rng, domain->last[a] + 1);
        uint64_t y = domain->category[a] ? x : omq_rng_below(rng, domain->last[a] + 1);
        box.tests[a] = tests >> a & 1;
        box.low[a] = OMQ_MIN(x, y);
        box.high[a] = OMQ_MAX(x, y);
    }
    return box;
}

static struct omq_plain_event random_event(const struct omq_domain *domain, struct omq_rng rng) {
    struct omq_plain_event event = {0};
    for (size_t a = 0; a < domain->count; a++)
        event.values[a] = omq_rng_below(rng, domain->last[a] + 1);
    return event;
}

static struct omq_dataset dataset_of(struct omq_domain domain, size_t events, size_t filters,
                                     struct omq_rng rng) {
    struct omq_dataset data = {domain,
                               omq_alloc(events, sizeof *data.events),
                               omq_alloc(events, sizeof *data.sample),
                               omq_alloc(filters, sizeof *data.filters),
                               events,
                               events,
                               filters};
    for (size_t i = 0; i < events; i++) {
        data.events[i] = random_event(&domain, rng);
        data.sample[i] = random_event(&domain, rng);
    }
    for (size_t i = 0; i < filters; i++)
        data.filters[i] = random_box(&domain, rng);
    return data;
}

/* Also after a key change, which for sde has another user publish. */
static void assert_exact(const struct omq_scheme *scheme, const struct omq_dataset *data,
                         struct omq_rng rng) {
    struct omq_measures m = omq_measure(scheme, data, data->event_count, rng);
    if (m.matches == 0 || m.false_positives + m.false_negatives + m.missed_after_key_change > 0)
        fail_msg("%s: %d matches, %d false, %d missed, %d after a key change", scheme->name,
                 (int)m.matches, (int)m.false_positives, (int)m.false_negatives,
                 (int)m.missed_after_key_change);
}

/* The domains are small, so that events often fall on a bound or just beside it. */
static void every_scheme_matches_as_plaintext_does(void **state) {
    static const struct omq_domain domains[] = {{3, {2, 7, 10}, {true}}, {2, {1, 5}}};
    (void)state;
    for (size_t d = 0; d < OMQ_COUNT(domains); d++) {
        struct omq_rng rng = omq_seeded_rng(&seeded, d);
        struct omq_dataset data = dataset_of(domains[d], 30, 30, rng);
        for (size_t i = 0; i < OMQ_SCHEME_COUNT; i++)
            assert_exact(omq_schemes[i], &data, rng);
        omq_dataset_free(&data);
    }
}

static void match_only_the_first(void *matcher, struct omq_bytes event, struct omq_hits *hits) {
    (void)matcher, (void)event;
    hits->items[hits->len++] = 0;
}

static void a_wrong_scheme_is_found_out(void **state) {
    (void)state;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_dataset data = dataset_of((struct omq_domain){2, {9, 9}}, 30, 30, rng);
    struct omq_scheme wrong = omq_scheme_trusted;
    wrong.match = match_only_the_first;
    struct omq_measures m = omq_measure(&wrong, &data, 30, rng);
    assert_true(m.matches == 30 && m.false_positives > 0 && m.false_negatives > 0 &&
                m.missed_after_key_change > 0);
    omq_dataset_free(&data);
}

static void tokens_over_deliver_on_wide_ranges_and_miss_nothing(void **state) {
    (void)state;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_dataset data = dataset_of((struct omq_domain){2, {0xfffff, 999}}, 200, 300, rng);
    struct omq_measures m = omq_measure(&omq_scheme_tokens, &data, 200, rng);
    assert_true(m.false_negatives == 0 && m.false_positives > 0 &&
                m.false_positives < m.matches / 20);
    assert_exact(&omq_scheme_ore, &data, rng);
    assert_exact(&omq_scheme_trusted, &data, rng);
    omq_dataset_free(&data);
}

static void six_bit_comparisons_are_exact_on_all_pairs(void **state) {
    (void)state;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_dataset data = dataset_of((struct omq_domain){1, {63}}, 64, 64 * 65 / 2, rng);
    size_t count = 0;
    for (uint64_t low = 0; low < 64; low++) {
        data.events[low].values[0] = low;
        for (uint64_t high = low; high < 64; high++)
            data.filters[count++] = (struct omq_box){{true}, {low}, {high}};
    }
    assert_exact(&omq_scheme_tokens, &data, rng);
    /* A range is two bit trees, so each tree is tried once: v <= n, and v >= n. */
    for (uint64_t n = 0; n < 64; n++)
        data.filters[64 + n] = (struct omq_box){{true}, {n}, {63}};
    data.filter_count = 128;
    assert_exact(&omq_scheme_sde, &data, rng);
    omq_dataset_free(&data);
}

static void aspe_and_paillier_are_exact_at_the_ends_of_64_bits(void **state) {
    static const uint64_t values[] = {0, 1, 7, 8, 9, UINT64_MAX - 1, UINT64_MAX};
    static const struct omq_domain domain = {1, {UINT64_MAX}};
    const struct omq_scheme *schemes[] = {&omq_scheme_aspe, &omq_scheme_paillier};
    (void)state;
    for (size_t s = 0; s < OMQ_COUNT(schemes); s++) {
        void *keys = schemes[s]->keys_new(&domain, omq_seeded_rng(&seeded, 1));
        void *matcher = schemes[s]->matcher_new(keys);
        struct omq_buf sealed = {0};
        for (size_t i = 0; i < OMQ_COUNT(values); i++, sealed.len = 0) {
            schemes[s]->seal_filter(keys, &(struct omq_box){{true}, {values[i]}, {values[i]}},
                                    &sealed);
            schemes[s]->add(matcher, omq_buf_view(&sealed));
        }
        for (size_t i = 0; i < OMQ_COUNT(values); i++, sealed.len = 0) {
            struct omq_hits hits = {(size_t[OMQ_COUNT(values)]){0}};
            schemes[s]->seal_event(keys, &(struct omq_plain_event){{values[i]}}, &sealed);
            schemes[s]->match(matcher, omq_buf_view(&sealed), &hits);
            assert_true(hits.len == 1 && hits.items[0] == i);
        }
        omq_buf_free(&sealed);
        schemes[s]->matcher_free(matcher);
        schemes[s]->keys_free(keys);
    }
}

static void aspe_has_a_worked_example(void **state) {
    (void)state;
    struct omq_matrix m = {2, {{2, 1}, {7, 4}}}, inverse, transposed = omq_matrix_transpose(&m);
    omq_wide event[] = {15, 3}, below[] = {6, (omq_wide)-18}, above[] = {10, (omq_wide)-50};
    assert_true(omq_matrix_invert(&inverse, &m));
    omq_matrix_apply(&inverse, event);
    omq_matrix_apply(&transposed, below);
    omq_matrix_apply(&transposed, above);
    assert_true(event[0] == 57 && event[1] == (omq_wide)-99);
    assert_true(below[0] == (omq_wide)-114 && above[1] == (omq_wide)-190);
    assert_true(omq_vector_dot(below, event, 2) - omq_vector_dot(above, event, 2) == 36);
    assert_false(omq_matrix_invert(&inverse, &(struct omq_matrix){2, {{1, 1}, {1, 3}}}));
}

static void ore_ciphertexts_increase(void **state) {
    static const struct omq_domain domain = {1, {4095}};
    (void)state;
    void *keys = omq_scheme_ore.keys_new(&domain, omq_seeded_rng(&seeded, 1));
    struct omq_buf all = {0};
    for (uint64_t value = 0; value <= 4095; value++) {
        omq_scheme_ore.seal_event(keys, &(struct omq_plain_event){{value}}, &all);
        assert_int_equal(all.len, 24 * (value + 1));
        assert_true(value == 0 || memcmp(all.data + all.len - 48, all.data + all.len - 24, 24) < 0);
    }
    omq_buf_free(&all);
    omq_scheme_ore.keys_free(keys);
}

static void containment_equals_a_scan_after_inserts_and_removals(void **state) {
    static const struct omq_domain domain = {2, {9, 9}};
    (void)state;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_containment root = {0}, *nodes[64] = {0};
    size_t nested = 0;
    for (int step = 0; step < 2000; step++) {
        size_t slot = omq_rng_below(rng, OMQ_COUNT(nodes)), wanted = 0;
        struct omq_box box = random_box(&domain, rng);
        if (nodes[slot])
            omq_containment_remove(nodes[slot]);
        nodes[slot] = nodes[slot] ? NULL : omq_containment_insert(&root, &box, slot);

        struct omq_plain_event event = random_event(&domain, rng);
        struct omq_hits hits = {(size_t[OMQ_COUNT(nodes)]){0}};
        omq_containment_match(&root, &event, &hits);
        for (size_t i = 0; i < OMQ_COUNT(nodes); i++) {
            assert_true(!nodes[i] || omq_box_covers(&nodes[i]->parent->box, &nodes[i]->box));
            nested += nodes[i] && nodes[i]->parent != &root;
            wanted += nodes[i] && omq_box_holds(&nodes[i]->box, &event);
        }
        assert_int_equal(hits.len, wanted);
        for (size_t i = 0; i < hits.len; i++)
            assert_true(omq_box_holds(&nodes[hits.items[i]]->box, &event));
    }
    assert_true(nested > 2000);
    omq_containment_clear(&root);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_scheme_matches_as_plaintext_does),
        cmocka_unit_test(a_wrong_scheme_is_found_out),
        cmocka_unit_test(tokens_over_deliver_on_wide_ranges_and_miss_nothing),
        cmocka_unit_test(six_bit_comparisons_are_exact_on_all_pairs),
        cmocka_unit_test(aspe_and_paillier_are_exact_at_the_ends_of_64_bits),
        cmocka_unit_test(aspe_has_a_worked_example),
        cmocka_unit_test(ore_ciphertexts_increase),
        cmocka_unit_test(containment_equals_a_scan_after_inserts_and_removals),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
