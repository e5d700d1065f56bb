#include "proxy/passwords/passwords.h"

#include "crypto/random.h"
#include "tests/support/unit.h"

static bool lets_in(struct omq_passwords *p, const char *user, const char *password, omq_time now) {
    return omq_passwords_check(p, omq_bytes_of(user), omq_bytes_of(password), now);
}

/* The sample was made with Python's hashlib, so it checks the hash as well as the layout. */
static int load_sample(void **state) {
    struct omq_buf stored = {0};
    test_read("samples/passwords-v1", &stored);
    *state = omq_passwords_new(omq_rng_system());
    assert_ok(omq_passwords_read(*state, omq_buf_view(&stored), "sample", NULL));
    omq_buf_free(&stored);
    return 0;
}

static int release(void **state) {
    omq_passwords_free(*state);
    return 0;
}

static void only_the_right_pair_gets_in(void **state) {
    assert_true(lets_in(*state, "ann", "correct horse", 0));
    assert_true(lets_in(*state, "ann", "correct horse", 0));
    assert_false(lets_in(*state, "ann", "correct horsE", 0));
    assert_false(lets_in(*state, "bob", "correct horse", 0));
    assert_false(lets_in(*state, "", "", 0));
}

static void a_change_ends_the_old_password(void **state) {
    assert_true(lets_in(*state, "ann", "correct horse", 0));
    assert_ok(omq_passwords_set(*state, "ann", omq_bytes_of("new"), NULL));
    assert_false(lets_in(*state, "ann", "correct horse", 0));
    assert_true(lets_in(*state, "ann", "new", 0));
    assert_true(omq_passwords_remove(*state, "ann"));
    assert_false(omq_passwords_required(*state));
    assert_false(lets_in(*state, "", "", 0));
    assert_false(lets_in(*state, "ann", "new", 0));
}

/* limit: Gateway: Wrong passwords */
static void guesses_are_slowed(void **state) {
    omq_time now = OMQ_DAY;
    for (int i = 0; i < 10; i++) {
        assert_true(lets_in(*state, "ann", "correct horse", now));
        assert_false(lets_in(*state, "ann", "guess", now));
    }
    for (int i = 0; i < 5; i++) {
        now += OMQ_SECOND / 5;
        assert_false(lets_in(*state, "ann", "correct horse", now - 1));
        assert_true(lets_in(*state, "ann", "correct horse", now));
        assert_false(lets_in(*state, "bob", "guess", now));
    }
}

/* limit: Gateway: A user's name */
static void the_longest_name_and_password(void **state) {
    char too_long[257] = {0};
    const char *longest = (char *)memset(too_long, 'x', 256) + 1;
    assert_int_equal(omq_passwords_set(*state, too_long, omq_bytes_of("x"), NULL), OMQ_ERR_USAGE);
    assert_int_equal(omq_passwords_set(*state, "x", omq_bytes_of(too_long), NULL), OMQ_ERR_LIMIT);
    assert_ok(omq_passwords_set(*state, longest, omq_bytes_of(longest), NULL));
    assert_false(lets_in(*state, longest, too_long, 0));
    assert_false(lets_in(*state, too_long, longest, 0));
    assert_true(lets_in(*state, longest, longest, 0));
}

/* limit: Gateway: Local users */
static void a_full_table(void **state) {
    struct omq_buf stored = {0};
    omq_buf_u8(&stored, 1);
    omq_buf_u16(&stored, 1023);
    for (int i = 0; i < 1023; i++) {
        omq_buf_printf(&stored, "\xff%0255d", i);
        omq_buf_extend(&stored, 16 + 32);
    }
    assert_ok(omq_passwords_read(*state, omq_buf_view(&stored), "", NULL));
    assert_ok(omq_passwords_set(*state, "last", omq_bytes_of("old"), NULL));
    assert_int_equal(omq_passwords_set(*state, "more", omq_bytes_of("x"), NULL), OMQ_ERR_LIMIT);
    assert_ok(omq_passwords_set(*state, "last", omq_bytes_of("new"), NULL));
    stored.len = 0;
    omq_passwords_write(*state, &stored);
    assert_ok(omq_passwords_read(*state, omq_buf_view(&stored), "", NULL));
    assert_true(lets_in(*state, "last", "new", 0));
    omq_buf_free(&stored);
}

static void a_bad_table_changes_nothing(void **state) {
    assert_int_equal(omq_passwords_read(*state, OMQ_BYTES("\2\0\0", 3), "", NULL), OMQ_ERR_VERSION);
    assert_int_equal(omq_passwords_read(*state, OMQ_BYTES("\1\0\1", 3), "", NULL),
                     OMQ_ERR_MALFORMED);
    assert_int_equal(omq_passwords_read(*state, OMQ_BYTES("", 0), "", NULL), OMQ_ERR_MALFORMED);
    assert_int_equal(omq_passwords_set(*state, "a:b", omq_bytes_of("x"), NULL), OMQ_ERR_USAGE);
    assert_string_equal(omq_passwords_user(*state, 0), "ann");
    assert_null(omq_passwords_user(*state, 1));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(only_the_right_pair_gets_in, load_sample, release),
        cmocka_unit_test_setup_teardown(a_change_ends_the_old_password, load_sample, release),
        cmocka_unit_test_setup_teardown(guesses_are_slowed, load_sample, release),
        cmocka_unit_test_setup_teardown(the_longest_name_and_password, load_sample, release),
        cmocka_unit_test_setup_teardown(a_full_table, load_sample, release),
        cmocka_unit_test_setup_teardown(a_bad_table_changes_nothing, load_sample, release),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
