#include "base/rng.h"
#include "event/value_index.h"
#include "tests/support/unit.h"

#define VALUES 600
#define PREFIXES 3
#define TOKENS 40

struct value {
    struct omq_buf bytes; /* empty while it is not in the index */
    struct omq_event event;
};

static void add(struct omq_value_index *index, struct value *all, size_t at, uint8_t prefix,
                uint64_t *tokens, size_t count) {
    struct value *v = &all[at];
    tokens[0] = omq_event_prefix_token((uint8_t[OMQ_KEY_LEN]){prefix});
    omq_event_write_header(&v->bytes, &(struct omq_event){0}, tokens, count);
    assert_ok(omq_event_parse(&v->event, omq_buf_view(&v->bytes)));
    omq_value_index_add(index, &v->event, at + 1, v);
}

static size_t compare(const struct omq_value_index *index, struct value *all, struct omq_rng rng) {
    struct omq_buf bytes = {0};
    struct omq_query query;
    size_t after = omq_rng_below(rng, VALUES), matches = 0;
    omq_query_begin(&bytes, (uint8_t[OMQ_KEY_LEN]){(uint8_t)omq_rng_below(rng, PREFIXES)});
    for (size_t c = omq_rng_below(rng, 4); c-- > 0;) {
        uint64_t tokens[4];
        for (size_t i = 0; i < OMQ_COUNT(tokens); i++)
            tokens[i] = omq_rng_below(rng, TOKENS);
        assert_true(omq_query_add_clause(&bytes, tokens, 1 + omq_rng_below(rng, 4)));
    }
    assert_ok(omq_query_parse(&query, omq_buf_view(&bytes)));
    for (size_t at = after; at < VALUES; at++) {
        if (all[at].bytes.len == 0 || !omq_query_matches(&query, &all[at].event))
            continue;
        assert_ptr_equal(omq_value_index_next(index, &query, after), &all[at]);
        after = at + 1;
        matches++;
    }
    assert_null(omq_value_index_next(index, &query, after));
    omq_buf_free(&bytes);
    return matches;
}

static void the_index_agrees_with_a_scan_as_it_grows_and_shrinks(void **state) {
    static struct value all[VALUES];
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_value_index *index = omq_value_index_new();
    size_t matches = 0;
    (void)state;
    for (size_t step = 0; step < 15000; step++) {
        size_t at = omq_rng_below(rng, VALUES);
        uint64_t tokens[12];
        for (size_t i = 0; i < OMQ_COUNT(tokens); i++)
            tokens[i] = omq_rng_below(rng, TOKENS);
        if (all[at].bytes.len > 0)
            omq_value_index_remove(index, &all[at].event, at + 1);
        omq_buf_free(&all[at].bytes);
        if (step / 5000 != 1)
            add(index, all, at, (uint8_t)omq_rng_below(rng, PREFIXES), tokens, OMQ_COUNT(tokens));
        if (step % 10 == 0)
            matches += compare(index, all, rng);
    }
    assert_true(matches > 10000);
    omq_value_index_free(index);
    for (size_t at = 0; at < VALUES; at++)
        omq_buf_free(&all[at].bytes);
}

/* Each value has a token that all have, one that half have, and one of its own. */
static size_t work_to_find_each_of(size_t count) {
    struct value *all = omq_alloc(count, sizeof *all);
    struct omq_value_index *index = omq_value_index_new();
    size_t work = 0;
    for (size_t at = 0; at < count; at++)
        add(index, all, at, 0, (uint64_t[]){0, at % 2, 2 + at}, 3);
    for (size_t at = 0; at < count; at++) {
        struct omq_buf bytes = {0};
        struct omq_query query;
        size_t found = 0;
        omq_query_begin(&bytes, (uint8_t[OMQ_KEY_LEN]){0});
        assert_true(omq_query_add_clause(&bytes, (uint64_t[]){at % 2}, 1));
        assert_true(omq_query_add_clause(&bytes, (uint64_t[]){2 + at}, 1));
        assert_ok(omq_query_parse(&query, omq_buf_view(&bytes)));
        for (uint64_t after = 0; after != UINT64_MAX;)
            found += omq_value_index_step(index, &query, &after, &work) == &all[at];
        assert_int_equal(found, 1);
        omq_buf_free(&bytes);
    }
    omq_value_index_free(index);
    for (size_t at = 0; at < count; at++)
        omq_buf_free(&all[at].bytes);
    free(all);
    return work;
}

static void ten_times_the_values_and_queries_take_ten_times_the_work(void **state) {
    size_t small = work_to_find_each_of(1000);
    (void)state;
    assert_in_range(work_to_find_each_of(10000), 9 * small, 11 * small);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_agrees_with_a_scan_as_it_grows_and_shrinks),
        cmocka_unit_test(ten_times_the_values_and_queries_take_ten_times_the_work)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
