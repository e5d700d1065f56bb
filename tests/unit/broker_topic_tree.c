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

static void the_tree_agrees_with_a_scan_as_filters_come_and_go(void **state) {
    static struct omq_topic_leaf leaves[FILTERS];
    static struct omq_buf filters[FILTERS];
    static unsigned hits[FILTERS];
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_topic_tree tree = {0};
    struct omq_buf topic = {0};
    (void)state;
    for (int round = 0; round < 1500; round++) {
        size_t n = omq_rng_below(rng, FILTERS);
        omq_topic_tree_remove(&tree, &leaves[n]);
        random_name(&filters[n], rng, true);
        leaves[n].value = &hits[n];
        omq_topic_tree_add(&tree, &leaves[n], omq_buf_view(&filters[n]));
        random_name(&topic, rng, false);
        omq_topic_tree_match(&tree, omq_buf_view(&topic), count, NULL);
        for (size_t i = 0; i < FILTERS; i++) {
            bool want = leaves[i].node &&
                        omq_topic_matches(omq_buf_view(&filters[i]), omq_buf_view(&topic));
            if (hits[i] != want)
                fail_msg("%s on %s: %u", omq_buf_text(&filters[i]), omq_buf_text(&topic), hits[i]);
            hits[i] = 0;
        }
    }
    for (size_t i = 0; i < FILTERS; i++) {
        omq_topic_tree_remove(&tree, &leaves[i]);
        omq_buf_free(&filters[i]);
    }
    assert_null(tree.root);
    omq_buf_free(&topic);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_tree_agrees_with_a_scan_as_filters_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
