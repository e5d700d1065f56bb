#include <ctype.h>

#include "crypto/line.h"
#include "tests/support/unit.h"

static const char body[] = "\1the body of a line, long enough to be wrapped";

static enum omq_err read_line(const char *text, struct omq_diag *diag) {
    struct omq_buf got = {0};
    enum omq_err err = omq_line_read(&got, "omq-test", "token", omq_bytes_of(text), diag);
    assert_string_equal(omq_buf_text(&got), err ? "" : body);
    omq_buf_free(&got);
    return err;
}

static void pasting_changes_nothing_and_a_typo_is_caught(void **state) {
    struct omq_buf line = {0}, pasted = {0};
    struct omq_diag diag;
    (void)state;
    omq_line_write(&line, "omq-test", omq_bytes_of(body));
    char *text = omq_buf_text(&line);
    assert_ok(read_line(text, NULL));
    for (size_t i = 0; i < line.len; i++)
        text[i] = (char)toupper((unsigned char)text[i]);
    omq_buf_printf(&pasted, "\xef\xbb\xbf> \"%.30s\r\n> %s\".\xc2\xa0\r\n", text, text + 30);
    assert_ok(read_line(omq_buf_text(&pasted), NULL));

    for (size_t i = strlen("omq-test:"); i < line.len; i++) {
        char right = text[i];
        text[i] = right == 'A' ? 'B' : 'A';
        assert_int_equal(read_line(text, &diag), OMQ_ERR_MALFORMED);
        assert_contains(diag.cause, "mistyped");
        text[i] = right;
    }
    assert_int_equal(read_line("omq-other:abcd", &diag), OMQ_ERR_MALFORMED);
    assert_contains(diag.hint, "omq-test:");
    omq_buf_free(&line);
    omq_buf_free(&pasted);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pasting_changes_nothing_and_a_typo_is_caught)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
