#include "event/index.h"
#include "tests/support/unit.h"

#define ENTRIES 300
#define PREFIXES 6
#define TOKENS 40

struct subscription {
    struct omq_index_entry *entry;
    uint64_t clauses[3]; /* sets of tokens, as bits; 0 is no clause */
    unsigned found;
    uint8_t prefix;
};

static void add(struct omq_index *index, struct subscription *s, struct omq_rng rng) {
    struct omq_buf bytes = {0};
    struct omq_query query;
    *s = (struct subscription){.prefix = (uint8_t)omq_rng_below(rng, PREFIXES)};
    omq_query_begin(&bytes, (uint8_t[OMQ_KEY_LEN]){s->prefix});
    for (size_t c = omq_rng_below(rng, 4); c-- > 0;) {
        uint64_t tokens[4];
        size_t count = 1 + omq_rng_below(rng, 4);
        for (size_t i = 0; i < count; i++) {
            tokens[i] = omq_rng_below(rng, TOKENS);
            s->clauses[c] |= (uint64_t)1 << tokens[i];
        }
        assert_true(omq_query_add_clause(&bytes, tokens, count));
    }
    assert_ok(omq_query_parse(&query, omq_buf_view(&bytes)));
    s->entry = omq_index_add(index, &query, s);
    omq_buf_free(&bytes);
}

static void found(void *ctx, void *owner) {
    ((struct subscription *)owner)->found++;
    ++*(size_t *)ctx;
}

static size_t compare(struct omq_index *index, struct subscription *all, struct omq_rng rng) {
    uint8_t prefix = (uint8_t)omq_rng_below(rng, PREFIXES);
    uint64_t tokens[12] = {omq_event_prefix_token((uint8_t[OMQ_KEY_LEN]){prefix})}, set = 0;
    struct omq_buf bytes = {0};
    struct omq_event event = {0};
    size_t matches = 0;
    for (size_t i = 1; i < OMQ_COUNT(tokens); i++) {
        tokens[i] = omq_rng_below(rng, TOKENS);
        set |= (uint64_t)1 << tokens[i];
    }
    omq_event_write_header(&bytes, &event, tokens, OMQ_COUNT(tokens));
    assert_ok(omq_event_parse(&event, omq_buf_view(&bytes)));
    omq_index_match(index, &event, found, &matches);
    for (struct subscription *s = all; s < all + ENTRIES; s++) {
        bool want = s->entry && s->prefix == prefix;
        for (size_t c = 0; c < OMQ_COUNT(s->clauses); c++)
            want = want && (!s->clauses[c] || s->clauses[c] & set);
        assert_int_equal(s->found, want);
        s->found = 0;
    }
    omq_buf_free(&bytes);
    return matches;
}

static void the_index_agrees_with_a_scan_as_it_grows_and_shrinks(void **state) {
    static struct subscription all[ENTRIES];
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_index *index = omq_index_new(rng);
    size_t matches = 0;
    (void)state;
    for (size_t step = 0; step < 10000; step++) {
        struct subscription *s = &all[omq_rng_below(rng, ENTRIES)];
        if (s->entry)
            omq_index_remove(index, s->entry);
        s->entry = NULL;
        if (step / 2000 % 2 == 0)
            add(index, s, rng);
        matches += compare(index, all, rng);
    }
    assert_true(matches > 10000);
    omq_index_free(index);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_index_agrees_with_a_scan_as_it_grows_and_shrinks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
