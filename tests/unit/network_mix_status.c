/* Which problem a mix-mode space reports first. */
#include "proxy/network/mix_status.h"
#include "tests/support/unit.h"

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
        {{0, {0}, NULL, &tor, &fetch, &link}, "no Tor"},
        {{0, {0}, NULL, NULL, &fetch}, "no fetch"},
        {{0, {0}, &empty}, "no complete cascade"},
        {{0, {.keys_missing = true}, &whole}, "no packet keys"},
        {{0, {0}, &whole, NULL, &fetch, &link}, "entry mix: refused"},
        {{0, {true, .clock_wrong = true, .clock_offset = -2500000000}, &whole}, "2.50 s behind"},
        {{0, {true, .clock_wrong = true, .clock_offset = 3000000000}, &whole}, "3.00 s ahead"},
        {{0, {true}, &whole}, "not answered yet"},
        {{0, {true, .replies = 1}, &whole}, "stopped answering"},
        {{0, {true, true, .warming_up = true}, &whole}, "warming up"},
        {{0, {true, true, .denied = true}, &whole}, "does not serve"},
        {{0, {true, true, .full = true}, &whole}, "no room"},
        {{0, {true, true}, &whole, NULL, &fetch}, NULL}, /* a directory's outage stops nothing */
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

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_obstacle_on_the_path_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
