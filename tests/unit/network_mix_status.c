/* Which problem a mix-mode space reports first. */
#include "proxy/network/mix_status.h"
#include "tests/support/unit.h"

#define READING true, true, .reading = true, .subscribed = true

static void the_first_obstacle_on_the_path_is_named(void **state) {
    static const struct omq_diag tor = {"no Tor"}, fetch = {"no fetch"}, link = {"refused"};
    static struct omq_cascade cascade = {{0, 1, 2}, {3}, 1};
    static struct omq_node nodes[] = {{0, "a"}, {0, "b"}, {0, "a"}, {OMQ_ROLE_MATCHER, "c"}};
    static const struct omq_directory empty = {.plans = {{.params.epoch = OMQ_HOUR}},
                                               .plan_count = 1},
                                      whole = {
                                          1, nodes, 4, {{0, {.epoch = OMQ_HOUR}, &cascade, 1}}, 1};
    static const struct {
        struct omq_mix_view view;
        const char *cause;
    } cases[] = {
        {{{0}, NULL, &tor, &fetch, &link}, "no Tor"},
        {{{0}, NULL, NULL, &fetch}, "no fetch"},
        {{{0}, &empty}, "no complete cascade"},
        {{{.keys_missing = true}, &whole}, "no packet keys"},
        {{{0}, &whole, NULL, &fetch, &link}, "entry mix: refused"},
        {{{true, .too_late = true}, &whole}, "after their rounds"},
        {{{true, true, .too_late = true}, &whole}, "after their rounds"},
        {{{READING, .clock_offset = -180000000000}, &whole}, NULL},
        {{{true, true, .clock_offset = 400000000000, .clock_wrong = true}, &whole}, "400 s ahead"},
        {{{true}, &whole}, "not answered yet"},
        {{{true, .replies = 1}, &whole}, "stopped answering"},
        {{{true, true}, &whole}, "not answering reads"},
        {{{READING, .warming_up = true}, &whole}, "warming up"},
        {{{READING, .denied = true}, &whole}, "does not serve"},
        {{{READING, .full = true}, &whole}, "no room"},
        {{{READING}, &whole, NULL, &fetch}, NULL}, /* a directory's outage stops nothing */
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_diag diag = {0};
        json_t *status = omq_mix_view_status(&cases[i].view);
        assert_int_equal(omq_mix_view_problem(&cases[i].view, &diag), cases[i].cause != NULL);
        assert_int_equal(json_is_true(json_object_get(status, "ready")), !cases[i].cause);
        if (cases[i].cause)
            assert_contains(diag.cause, cases[i].cause);
        if (cases[i].view.directory == &whole)
            assert_int_equal(json_integer_value(json_object_get(status, "operators")), 2);
        json_decref(status);
    }
}

static void a_wrong_clock_is_told_of(void **state) {
    struct omq_diag diag;
    (void)state;
    assert_false(omq_mix_clock_is_off(-3 * (int64_t)OMQ_SECOND, &diag));
    assert_true(omq_mix_clock_is_off(-180 * (int64_t)OMQ_SECOND, &diag));
    assert_contains(diag.cause, "180 s behind");
    assert_true(omq_mix_clock_is_off(11 * (int64_t)OMQ_SECOND, &diag));
    assert_contains(diag.cause, "11 s ahead");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_obstacle_on_the_path_is_named),
        cmocka_unit_test(a_wrong_clock_is_told_of),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
