#include <ctype.h>

#include "access/join.h"
#include "access/shamir.h"
#include "access/shares.h"
#include "crypto/line.h"
#include "tests/support/spaces.h"

static void fill_57(void *ctx, uint8_t *out, size_t len) {
    (void)ctx;
    memset(out, 0x57, len);
}

static void shares_are_points_of_a_polynomial(void **state) {
    struct omq_buf shares[3] = {0};
    (void)state;
    omq_shamir_split(shares, 3, 2, OMQ_BYTES("\x42", 1), (struct omq_rng){fill_57});
    for (size_t i = 0; i < 3; i++) {
        assert_memory_equal(shares[i].data, &"\x01\x15\x02\xec\x03\xbb"[2 * i], 2);
        omq_buf_free(&shares[i]);
    }
}

static void any_three_of_five_give_the_secret_and_fewer_do_not(void **state) {
    struct omq_bytes secret = omq_bytes_of("a secret of some length");
    struct omq_buf shares[5] = {0}, out = {0};
    (void)state;
    omq_shamir_split(shares, 5, 3, secret, test_space_rng());
    for (unsigned subset = 1; subset < 32; subset++) {
        struct omq_bytes some[5];
        size_t count = 0;
        for (size_t i = 5; i-- > 0;)
            if (subset >> i & 1)
                some[count++] = omq_buf_view(&shares[i]);
        out.len = 0;
        assert_ok(omq_shamir_combine(&out, some, count));
        assert_int_equal(omq_bytes_equal(omq_buf_view(&out), secret), count >= 3);
    }
    struct omq_bytes twice[] = {omq_buf_view(&shares[0]), omq_buf_view(&shares[0])};
    assert_int_equal(omq_shamir_combine(&out, twice, 2), OMQ_ERR_MALFORMED);
    for (size_t i = 0; i < 5; i++)
        omq_buf_free(&shares[i]);
    omq_buf_free(&out);
}

/* Appends one line of the output, as a mail program might leave it. */
static void paste(struct omq_buf *out, const struct omq_buf *lines, size_t index) {
    size_t len = lines->len / 3;
    omq_buf_printf(out, "Part %zu follows:\r\n> ", index);
    for (size_t i = 0; i + 1 < len; i++)
        omq_buf_printf(out, "%c%s", toupper(lines->data[index * len + i]),
                       i % 70 == 69 ? "\r\n> " : "");
    omq_buf_printf(out, "\r\n\r\nRegards\r\n");
}

static void assert_join_fails(const struct omq_buf *text, const char *cause) {
    struct omq_space *space = NULL;
    struct omq_diag diag;
    assert_int_not_equal(omq_join(&space, omq_buf_view(text), NULL, 0, &diag), OMQ_OK);
    assert_contains(diag.cause, cause);
}

static void pasted_shares_join_or_say_what_is_wrong(void **state) {
    struct omq_space *host = test_space_new(false, NULL), *guest = NULL;
    struct omq_buf invite = {0}, lines = {0}, others = {0}, text = {0}, share = {0};
    (void)state;
    assert_ok(omq_space_invite(&invite, host, false, NULL));
    assert_ok(omq_shares_split(&lines, omq_buf_view(&invite), " 2 / 3", test_space_rng(), NULL));
    assert_ok(omq_shares_split(&others, omq_buf_view(&invite), "2/3", test_space_rng(), NULL));
    paste(&text, &lines, 2);
    paste(&text, &lines, 2);
    assert_join_fails(&text, "2 different shares are needed, and there is 1");
    size_t one_share = text.len;

    paste(&text, &others, 0);
    assert_join_fails(&text, "share 3: the share is from another set");
    text.len = one_share;
    assert_ok(
        omq_line_read(&share, OMQ_SHARE_LINE, "share", OMQ_BYTES(lines.data, lines.len / 3), NULL));
    share.data[share.len - 1] ^= 1;
    omq_line_write(&text, OMQ_SHARE_LINE, omq_buf_view(&share));
    assert_join_fails(&text, "altered");

    text.len = one_share;
    paste(&text, &lines, 0);
    assert_ok(omq_join(&guest, omq_buf_view(&text), NULL, 0, NULL));
    assert_memory_equal(guest->id, host->id, OMQ_ID_LEN);
    struct omq_buf *buffers[] = {&invite, &lines, &others, &text, &share};
    for (size_t i = 0; i < OMQ_COUNT(buffers); i++)
        omq_buf_free(buffers[i]);
    omq_space_free(host);
    omq_space_free(guest);
}

static void the_first_format_of_shares_still_joins(void **state) {
    struct omq_space *space = NULL;
    struct omq_buf text = {0};
    (void)state;
    test_read("samples/shares-v1", &text);
    assert_ok(omq_join(&space, omq_buf_view(&text), NULL, 0, NULL));
    assert_true(omq_space_is_relay(space));
    omq_buf_free(&text);
    omq_space_free(space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_are_points_of_a_polynomial),
        cmocka_unit_test(any_three_of_five_give_the_secret_and_fewer_do_not),
        cmocka_unit_test(pasted_shares_join_or_say_what_is_wrong),
        cmocka_unit_test(the_first_format_of_shares_still_joins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
