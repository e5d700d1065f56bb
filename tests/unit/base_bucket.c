#include "base/bucket.h"
#include "tests/support/unit.h"

static const struct omq_allowance five_a_second = {.rate = 5, .burst = 10};

static size_t take_all(struct omq_bucket *b, omq_time now) {
    size_t taken = 0;
    while (omq_bucket_take(b, five_a_second, 1, now))
        taken++;
    return taken;
}

static void a_burst_comes_first_and_then_the_rate(void **state) {
    struct omq_bucket b = {0};
    (void)state;
    assert_int_equal(take_all(&b, OMQ_DAY), 10);
    assert_int_equal(take_all(&b, OMQ_DAY + OMQ_SECOND), 5);
    assert_int_equal(take_all(&b, 2 * OMQ_DAY), 10);
}

static void a_clock_that_steps_back_neither_gives_nor_takes(void **state) {
    struct omq_bucket b = {0};
    (void)state;
    take_all(&b, OMQ_DAY);
    assert_int_equal(take_all(&b, OMQ_HOUR), 0);
    assert_int_equal(take_all(&b, OMQ_HOUR + OMQ_SECOND), 5);
}

static void a_debt_is_repaid_at_the_rate(void **state) {
    struct omq_bucket b = {0};
    (void)state;
    omq_bucket_spend(&b, five_a_second, 10, OMQ_DAY);
    assert_int_equal(omq_bucket_repaid_at(&b, five_a_second), 0);
    omq_bucket_spend(&b, five_a_second, 15, OMQ_DAY);
    assert_int_equal(omq_bucket_repaid_at(&b, five_a_second), OMQ_DAY + 3 * OMQ_SECOND);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_comes_first_and_then_the_rate),
        cmocka_unit_test(a_clock_that_steps_back_neither_gives_nor_takes),
        cmocka_unit_test(a_debt_is_repaid_at_the_rate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
