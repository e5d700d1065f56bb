#include "broker/topic_tree.h"
#include "space/topic.h"
#include "tests/support/unit.h"

#define FILTERS 200

static void random_name(struct omq_buf *out, struct omq_rng rng, bool filter) {
    static const char *const levels[] = {"a", "b", "", "$a", "+", "#"};
    do {
        out->len = 0;
        for (uint64_t depth = 1 + omq_rng_below(rng, 4); depth > 0; depth--) {
            uint64_t choices = filter ? 5U + (depth == 1) : 4;
            omq_buf_printf(out, "%s%s", levels[omq_rng_below(rng, choices)], depth > 1 ? "/" : "");
        }
    } while (out->len == 0);
}

static void count(void *ctx, void *value) {
    (void)ctx;
    ++*(unsigned *)value;
}

/* The tree holds filters and is asked for a topic, or the reverse. */
static void compare_with_a_scan(bool of_filters) {
    static struct omq_topic_leaf leaves[FILTERS];
    static struct omq_buf names[FILTERS];
    static unsigned hits[FILTERS];
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_topic_tree tree = {0};
    struct omq_buf asked = {0};
    for (int round = 0; round < 1500; round++) {
        size_t n = omq_rng_below(rng, FILTERS);
        omq_topic_tree_remove(&tree, &leaves[n]);
        random_name(&names[n], rng, of_filters);
        leaves[n].value = &hits[n];
        omq_topic_tree_add(&tree, &leaves[n], omq_buf_view(&names[n]));
        random_name(&asked, rng, !of_filters);
        (of_filters ? omq_topic_tree_match : omq_topic_tree_select)(&tree, omq_buf_view(&asked),
                                                                    count, NULL);
        bool any = false;
        for (size_t i = 0; i < FILTERS; i++) {
            any |= hits[i];
            struct omq_bytes name = omq_buf_view(&names[i]), other = omq_buf_view(&asked);
            bool want = leaves[i].node && (of_filters ? omq_topic_matches(name, other)
                                                      : omq_topic_matches(other, name));
            if (hits[i] != want)
                fail_msg("%s on %s: %u", omq_buf_text(&names[i]), omq_buf_text(&asked), hits[i]);
            hits[i] = 0;
        }
        if (of_filters)
            assert_int_equal(omq_topic_tree_has_match(&tree, omq_buf_view(&asked)), any);
    }
    for (size_t i = 0; i < FILTERS; i++) {
        omq_topic_tree_remove(&tree, &leaves[i]);
        omq_buf_free(&names[i]);
    }
    assert_null(tree.root);
    omq_buf_free(&asked);
}

static void the_tree_agrees_with_a_scan_as_filters_come_and_go(void **state) {
    (void)state;
    compare_with_a_scan(true);
}

static void the_tree_agrees_with_a_scan_as_topics_come_and_go(void **state) {
    (void)state;
    compare_with_a_scan(false);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tree_agrees_with_a_scan_as_filters_come_and_go),
        cmocka_unit_test(the_tree_agrees_with_a_scan_as_topics_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
