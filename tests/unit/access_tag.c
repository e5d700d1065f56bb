#include "access/sexp.h"
#include "access/tag.h"
#include "tests/support/spaces.h"

static void only_canonical_expressions_are_read(void **state) {
    static const struct {
        const char *text;
        bool good;
    } cases[] = {
        {"0:", true},
        {"(1:a(1:b0:)2:())", true},
        {"", false},
        {"()", false},
        {"((1:a))", false},
        {"01:a", false},
        {"2:a", false},
        {"(1:a", false},
        {"(1:a))", false},
        {"(1:a 1:b)", false},
        {"[1:h]1:a", false},
        {"a", false},
        {"99999999999999999999:a", false},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_reader r = omq_reader_of(omq_bytes_of(cases[i].text));
        omq_sexp_next(&r);
        if (omq_reader_done(&r) != cases[i].good)
            fail_msg("\"%s\"", cases[i].text);
    }
    for (size_t depth = OMQ_SEXP_MAX_DEPTH; depth <= OMQ_SEXP_MAX_DEPTH + 1; depth++) {
        struct omq_buf deep = {0};
        for (size_t i = 0; i < 2 * depth; i++)
            omq_sexp_put(&deep, i < depth ? "(a" : ")");
        struct omq_reader r = omq_reader_of(omq_buf_view(&deep));
        omq_sexp_next(&r);
        assert_int_equal(omq_reader_done(&r), depth == OMQ_SEXP_MAX_DEPTH);
        omq_buf_free(&deep);
    }
}

static void text_becomes_the_canonical_form(void **state) {
    struct omq_buf out = {0};
    (void)state;
    omq_sexp_put(&out, "(tag (sub (* prefix stock/)))");
    assert_string_equal(omq_buf_text(&out), "(3:tag(3:sub(1:*6:prefix6:stock/)))");
    omq_buf_free(&out);
}

/* The first five are the examples of RFC 2693, section 6.3.1. */
static void tags_intersect_as_the_rfc_says(void **state) {
    static const struct {
        const char *a, *b, *both;
    } cases[] = {
        {"(ftp ftp.clark.net cme (* set read write))", "(*)",
         "(ftp ftp.clark.net cme (* set read write))"},
        {"(* set read write (foo bla) delete)", "(* set write read)", "(* set read write)"},
        {"(* set read write (foo bla) delete)", "read", "read"},
        {"(* prefix http://www.clark.net/pub/)", "(* prefix http://www.clark.net/pub/cme/html/)",
         "(* prefix http://www.clark.net/pub/cme/html/)"},
        {"(* range numeric ge 0 le 9)", "&", ""},
        {"(ftp (host h))", "(ftp (host h) (dir d))", "(ftp (host h) (dir d))"},
        {"(ftp (*) x)", "(ftp h)", "(ftp h x)"},
        {"(ftp h)", "(http h)", ""},
        {"(* range numeric ge 2 le 10)", "9", "9"},
        {"(* range alpha ge 2 le 10)", "9", ""},
        {"(* range numeric ge 2 l 10)", "(* range numeric g 2 le 30)",
         "(* range numeric g 2 l 10)"},
        {"(* range numeric l 2)", "(* range numeric ge 2)", ""},
        {"(* prefix a)", "(* prefix b)", ""},
        {"(* unknown)", "(* unknown)", ""},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_buf a = {0}, b = {0}, want = {0}, got = {0};
        omq_sexp_put(&a, cases[i].a);
        omq_sexp_put(&b, cases[i].b);
        omq_sexp_put(&want, cases[i].both);
        assert_int_equal(omq_tag_intersect(&got, omq_buf_view(&a), omq_buf_view(&b)), want.len > 0);
        assert_string_equal(omq_buf_text(&got), omq_buf_text(&want));
        omq_buf_free(&a);
        omq_buf_free(&b);
        omq_buf_free(&want);
        omq_buf_free(&got);
    }
}

/* With either prefixes or ranges, since the two have no general intersection. */
static void put_random(struct omq_buf *out, size_t depth, const char *const *leaves, size_t count) {
    struct omq_rng rng = test_space_rng();
    uint64_t form = depth == 0 ? 0 : omq_rng_below(rng, count > 4 ? 3 : 2);
    if (form == 0) {
        omq_sexp_put(out, leaves[omq_rng_below(rng, count)]);
        return;
    }
    omq_sexp_put(out, form == 1 ? "(op" : "(* set");
    for (uint64_t n = count > 4 ? 1 + omq_rng_below(rng, 2) + (form == 2) : 2; n > 0; n--)
        put_random(out, depth - 1, leaves, count);
    omq_sexp_put(out, ")");
}

static void a_request_is_in_an_intersection_exactly_when_it_is_in_both(void **state) {
    static const char *const leaves[2][8] = {
        {"1", "12", "2", "3", "(*)", "(*)", "(* prefix 1)", "(* prefix 12)"},
        {"1", "12", "2", "3", "(*)", "(* range numeric g 1)", "(* range numeric ge 2 l 12)",
         "(* range numeric le 2)"},
    };
    size_t allowed = 0;
    (void)state;
    for (size_t round = 0; round < 10000; round++) {
        struct omq_buf a = {0}, b = {0}, both = {0}, request = {0};
        put_random(&a, 3, leaves[round % 2], 8);
        put_random(&b, 3, leaves[round % 2], 8);
        put_random(&request, 2, leaves[0], 4);
        struct omq_bytes asked = omq_buf_view(&request);
        bool in_both =
            omq_tag_allows(omq_buf_view(&a), asked) && omq_tag_allows(omq_buf_view(&b), asked);
        if (in_both != (omq_tag_intersect(&both, omq_buf_view(&a), omq_buf_view(&b)) &&
                        omq_tag_allows(omq_buf_view(&both), asked)))
            fail_msg("%s and %s for %s", omq_buf_text(&a), omq_buf_text(&b),
                     omq_buf_text(&request));
        allowed += in_both;
        omq_buf_free(&a);
        omq_buf_free(&b);
        omq_buf_free(&both);
        omq_buf_free(&request);
    }
    assert_true(allowed > 300);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_canonical_expressions_are_read),
        cmocka_unit_test(text_becomes_the_canonical_form),
        cmocka_unit_test(tags_intersect_as_the_rfc_says),
        cmocka_unit_test(a_request_is_in_an_intersection_exactly_when_it_is_in_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
