/* The parts of talking to tor that do no I/O. */

#include "base/text.h"
#include "net/onion.h"
#include "net/tor/reply.h"
#include "net/tor/socks.h"
#include "tests/support/unit.h"

static void replies_are_assembled_from_lines(void **state) {
    static const struct {
        const char *lines[7];
        unsigned code;
        const char *text;
    } cases[] = {
        {{"250 OK"}, 250, "OK"},
        {{"250-a=1", "250-b=2", "250 OK"}, 250, "a=1\nb=2\nOK"},
        {{"250+a=", "x", "250 data", "..dot", ".", "250 OK"}, 250, "a=x\n250 data\n.dot\nOK"},
        {{"650-CONF_CHANGED", "650 OK"}, 650, "CONF_CHANGED\nOK"},
    };
    struct omq_tor_reply reply = {0};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        for (const char *const *line = cases[i].lines; *line; line++) {
            assert_ok(omq_tor_reply_feed(&reply, omq_bytes_of(*line)));
            assert_int_equal(reply.complete, !line[1]);
        }
        assert_int_equal(reply.code, cases[i].code);
        assert_string_equal(omq_buf_text(&reply.text), cases[i].text);
    }
    omq_buf_free(&reply.text);
}

static void other_protocols_and_endless_replies_are_refused(void **state) {
    static const char *const lines[] = {"", "250", "HTTP/1.0 501 No", "25x OK", "250*OK"};
    struct omq_tor_reply reply = {0};
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(lines); i++)
        assert_int_equal(omq_tor_reply_feed(&reply, omq_bytes_of(lines[i])), OMQ_ERR_MALFORMED);
    enum omq_err err = OMQ_OK;
    for (size_t i = 0; i <= OMQ_TOR_MAX_REPLY && err == OMQ_OK; i++)
        err = omq_tor_reply_feed(&reply, omq_bytes_of("250-"));
    assert_int_equal(err, OMQ_ERR_LIMIT);
    omq_buf_free(&reply.text);
}

static void fields_are_found_outside_quotes(void **state) {
    static const char *const cases[][3] = {
        {"AUTH METHODS=COOKIE,SAFECOOKIE X=1", "METHODS", "COOKIE,SAFECOOKIE"},
        {"F=\"/a b/\\\"c\\\\\\303\\251\\n\"", "F", "/a b/\"c\\\303\251\n"},
        {"SUMMARY=\"a PROGRESS=100\" PROGRESS=5", "PROGRESS", "5"},
        {"a=1\nsocks=\"unix:/s\" \"127.0.0.1:1\"\nOK", "socks", "unix:/s"},
        {"socks=\nOK", "socks", ""},
        {"F=\"cut\\", "F", "cut\\"},
        {"XKEY=1 KEY", "KEY", NULL},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        char *value = omq_tor_field(cases[i][0], cases[i][1]);
        if (cases[i][2])
            assert_string_equal(value, cases[i][2]);
        else
            assert_null(value);
        free(value);
    }
}

/* The key is RFC 8032's first. */
static void an_onion_address_follows_from_its_seed(void **state) {
    struct omq_buf seed = {0};
    (void)state;
    assert_true(omq_text_from_hex(
        &seed, omq_bytes_of("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60")));
    assert_string_equal(omq_onion_address(seed.data).text,
                        "25njqamcweflpvkl73j4szahhihoc4xt3ktcgjnpaingr5yhkenl5sid.onion:80");
    omq_buf_free(&seed);
}

static void socks_reads_exactly_its_own_answers(void **state) {
#define ANSWERS(text) text, sizeof(text) - 1
    static const struct {
        const char *answers;
        size_t len;
        const char *refusal;
    } cases[] = {
        {ANSWERS("\5\2\1\0\5\0\0\1AAAAPP"), NULL},
        {ANSWERS("\5\2\1\0\5\0\0\4AAAAAAAAAAAAAAAAPP"), NULL},
        {ANSWERS("\5\2\1\0\5\0\0\3\2NNPP"), NULL},
        {ANSWERS("\5\2\1\0\5\360\0\1AAAAPP"), "cannot find it"},
        {ANSWERS("\5\2\1\0\5\364\0\1AAAAPP"), "private"},
        {ANSWERS("\5\0"), "with a login"},
        {ANSWERS("\5\2\1\1"), "with a login"},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_socks_client client = {"u", "p", {"x.onion", 80}};
        struct omq_buf out = {0};
        struct omq_diag diag = {0};
        enum omq_err err = OMQ_OK;
        for (size_t at = 0; at < cases[i].len; at++) {
            assert_ok(err);
            err = omq_socks_client_feed(&client, OMQ_BYTES(cases[i].answers + at, 1), &out, &diag);
        }
        assert_int_equal(client.step == OMQ_SOCKS_CLIENT_DONE, !cases[i].refusal);
        if (cases[i].refusal)
            assert_contains(diag.cause, cases[i].refusal);
        else
            assert_memory_equal(out.data, "\1\1u\1p\5\1\0\3\7x.onion\0\120", out.len);
        omq_buf_free(&out);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(replies_are_assembled_from_lines),
        cmocka_unit_test(other_protocols_and_endless_replies_are_refused),
        cmocka_unit_test(fields_are_found_outside_quotes),
        cmocka_unit_test(an_onion_address_follows_from_its_seed),
        cmocka_unit_test(socks_reads_exactly_its_own_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
