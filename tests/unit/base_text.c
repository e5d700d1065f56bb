#include "base/text.h"
#include "tests/support/unit.h"

#define REFUSED UINT64_MAX

static void quantities_parse(void **state) {
    static const struct {
        bool (*parse)(const char *, uint64_t *);
        const char *text;
        uint64_t want;
    } cases[] = {
        {omq_text_to_duration, " 1.5 S ", 1500 * OMQ_MS},
        {omq_text_to_duration, "50ms", 50 * OMQ_MS},
        {omq_text_to_duration, "2", 2 * OMQ_SECOND},
        {omq_text_to_duration, "-1s", REFUSED},
        {omq_text_to_duration, "inf", REFUSED},
        {omq_text_to_duration, "0x10", REFUSED},
        {omq_text_to_duration, "1e30d", REFUSED},
        {omq_text_to_duration, "5 parsecs", REFUSED},
        {omq_text_to_size, "16k", 16384},
        {omq_text_to_size, "1 MiB", 1048576},
        {omq_text_to_size, "", REFUSED},
        {omq_text_to_u64, "18446744073709551614", UINT64_MAX - 1},
        {omq_text_to_u64, "18446744073709551616", REFUSED},
        {omq_text_to_u64, "-1", REFUSED},
        {omq_text_to_u64, "1.5", REFUSED},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        uint64_t got = REFUSED;
        if (cases[i].parse(cases[i].text, &got) != (cases[i].want != REFUSED) ||
            got != cases[i].want)
            fail_msg("\"%s\" was misread", cases[i].text);
    }
}

static void labels_read_back(void **state) {
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    (void)state;
    for (int i = 0; i < 1000; i++) {
        uint64_t value = omq_rng_below(rng, 5000) * (i % 2 ? OMQ_MS : 512), got;
        assert_true(omq_text_to_duration(omq_text_duration(value).text, &got) && got == value);
        assert_true(omq_text_to_size(omq_text_size(value).text, &got) && got == value);
    }
}

static void utf8_is_strict(void **state) {
    static const char *const good[] = {"", "a\xc3\xa9", "\xef\xbf\xbf", "\xf4\x8f\xbf\xbf"};
    static const char *const bad[] = {
        "\x80", "\xc0\xaf", "\xe0\x80\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80", "\xc3", "\xc3("};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(good); i++)
        assert_true(omq_text_is_utf8(omq_bytes_of(good[i])));
    for (size_t i = 0; i < OMQ_COUNT(bad); i++)
        assert_false(omq_text_is_utf8(omq_bytes_of(bad[i])));
}

static void base32_follows_rfc_4648(void **state) {
    struct omq_buf out = {0};
    (void)state;
    omq_text_put_base32(&out, omq_bytes_of("foobar"));
    assert_string_equal(omq_buf_text(&out), "mzxw6ytboi");
    out.len = 0;
    assert_true(omq_text_from_base32(&out, omq_bytes_of("MZXW6YTBOI")));
    assert_string_equal(omq_buf_text(&out), "foobar");
    assert_false(omq_text_from_base32(&out, omq_bytes_of("mzxw6ytboj")));
    assert_false(omq_text_from_hex(&out, omq_bytes_of("ab0")));
    omq_buf_free(&out);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(quantities_parse),
        cmocka_unit_test(labels_read_back),
        cmocka_unit_test(utf8_is_strict),
        cmocka_unit_test(base32_follows_rfc_4648),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
