#include "space/topic.h"
#include "tests/support/spaces.h"

static void names_and_filters_are_checked(void **state) {
    static const struct {
        const char *text;
        bool topic, filter;
    } cases[] = {
        {"a/b", true, true},
        {"/", true, true},
        {" ", true, true},
        {"$SYS/é", true, true},
        {"", false, false},
        {"#", false, true},
        {"+/+/#", false, true},
        {"sport#", false, false},
        {"a/#/b", false, false},
        {"a+/b", false, false},
        {"#/", false, false},
        {"\xc0\x80", false, false},
        {"\xed\xa0\x80", false, false},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_bytes text = omq_bytes_of(cases[i].text);
        if ((omq_topic_check(text, NULL) == OMQ_OK) != cases[i].topic ||
            (omq_topic_check_filter(text, NULL) == OMQ_OK) != cases[i].filter)
            fail_msg("\"%s\"", cases[i].text);
    }
    assert_int_equal(omq_topic_check(OMQ_BYTES("a\0b", 3), NULL), OMQ_ERR_MALFORMED);
    char slashes[OMQ_TOPIC_MAX_LEVELS];
    memset(slashes, '/', sizeof slashes);
    assert_ok(omq_topic_check(OMQ_BYTES(slashes, sizeof slashes - 1), NULL));
    assert_int_equal(omq_topic_check(OMQ_BYTES(slashes, sizeof slashes), NULL), OMQ_ERR_LIMIT);
}

static void filters_match_as_mqtt_says(void **state) {
    static const struct {
        const char *filter, *topic;
        bool matches;
    } cases[] = {
        {"p/#", "p", true},      {"a/+/c", "a//c", true}, {"a/+", "a/", true},
        {"a/+", "a", false},     {"/a", "a", false},      {"#", "$x/y", false},
        {"+/y", "$x/y", false},  {"$x/#", "$x/y", true},  {"a/#", "a/$b", true},
        {"+", "/a", false},      {"+/+", "/a", true},     {"a", "A", false},
        {"a/b", "a/b/c", false}, {"a/#", "ab", false},    {"/#", "/", true},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++)
        if (omq_topic_matches(omq_bytes_of(cases[i].filter), omq_bytes_of(cases[i].topic)) !=
            cases[i].matches)
            fail_msg("%s against %s", cases[i].filter, cases[i].topic);
}

static void prefixes_cover_whole_levels(void **state) {
    static const struct {
        const char *outer, *inner;
        bool covers;
    } cases[] = {
        {"#", "a", true},       {"a/#", "a", true},      {"a/#", "a/+/c", true},
        {"a/#", "ab/#", false}, {"a/b/#", "a/+", false}, {"/#", "/a", true},
        {"/#", "#", false},     {"/#", "a", false},      {"a//#", "a", false},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++)
        if (omq_prefix_covers(omq_prefix_of(omq_bytes_of(cases[i].outer)),
                              omq_prefix_of(omq_bytes_of(cases[i].inner))) != cases[i].covers)
            fail_msg("%s over %s", cases[i].outer, cases[i].inner);
}

static void put_levels(struct omq_buf *out, size_t choices, bool open_ended) {
    static const char *const levels[] = {"a", "b", "", "+"};
    struct omq_rng rng = test_space_rng();
    out->len = 0;
    for (uint64_t n = 1 + omq_rng_below(rng, 4); n > 0; n--)
        omq_buf_printf(out, "%s%s", levels[omq_rng_below(rng, choices)], n > 1 ? "/" : "");
    if (open_ended || out->len == 0)
        omq_buf_printf(out, open_ended ? "/#" : "/");
}

static void queries_match_exactly_the_topics_that_filters_do(void **state) {
    enum { TOPICS = 60 };
    struct omq_space *space = test_space_new(false, NULL);
    struct omq_buf topics[TOPICS] = {0};
    struct omq_buf events[TOPICS] = {0};
    struct omq_buf filter = {0};
    struct omq_buf query = {0};
    size_t matches = 0;
    (void)state;
    for (size_t i = 0; i < TOPICS; i++) {
        put_levels(&topics[i], 3, false);
        assert_ok(test_seal_event(&events[i], space, test_message(omq_buf_text(&topics[i]), "")));
    }
    for (size_t round = 0; round < 300; round++) {
        space->mode = round % 2 ? OMQ_MODE_TREE : OMQ_MODE_MIX;
        put_levels(&filter, 4, round % 3 == 0);
        assert_ok(test_query(&query, space, omq_buf_text(&filter)));
        for (size_t i = 0; i < TOPICS; i++) {
            bool wanted = omq_topic_matches(omq_buf_view(&filter), omq_buf_view(&topics[i]));
            bool sent = test_query_matches(&query, &events[i]);
            /* Tokens cannot say "at least this deep". */
            bool inexact = strstr(omq_buf_text(&filter), "+/#") != NULL;
            if (wanted ? !sent : sent && !inexact)
                fail_msg("%s against %s", omq_buf_text(&filter), omq_buf_text(&topics[i]));
            matches += wanted;
        }
    }
    assert_true(matches > 500);
    for (size_t i = 0; i < TOPICS; i++) {
        omq_buf_free(&topics[i]);
        omq_buf_free(&events[i]);
    }
    omq_buf_free(&filter);
    omq_buf_free(&query);
    omq_space_free(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_and_filters_are_checked),
        cmocka_unit_test(filters_match_as_mqtt_says),
        cmocka_unit_test(prefixes_cover_whole_levels),
        cmocka_unit_test(queries_match_exactly_the_topics_that_filters_do),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
