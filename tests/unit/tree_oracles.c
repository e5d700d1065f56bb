/* The known answers, on smaller samples than `onionmq-lab tree oracles` takes. */
#include "lab/tree/oracles.h"

#include "tests/support/unit.h"

static void expect(struct omq_estimate measured, double known, double widest) {
    if (!(measured.low <= known && known <= measured.high && measured.high - measured.low < widest))
        fail_msg("%g (%g to %g), not %g", measured.value, measured.low, measured.high, known);
}

/* 1 - p (n - c - 1) / n */
static void walks_are_those_of_crowds(void **state) {
    (void)state;
    expect(omq_oracle_crowds(8, 2, 0.75, 120, 1), 1 - 0.75 * 5 / 8, 0.11);
}

/* 1 / (1 - p (d - 1)) */
static void cover_is_a_branching_process(void **state) {
    (void)state;
    expect(omq_oracle_forwarding(200, 0.1, 2000, 1), 1 / (1 - 0.1 * 3), 0.1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(walks_are_those_of_crowds),
        cmocka_unit_test(cover_is_a_branching_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
