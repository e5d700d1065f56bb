#include "proxy/http/request.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "proxy/http/coding.h"
#include "tests/support/unit.h"

#define MAX_BODY 8

/* Feeds `step` bytes at a time. Returns the status of a refusal, 200 if done, or 0. */
static int feed(struct omq_http_parser *p, const char *text, size_t step, size_t *left) {
    struct omq_bytes all = omq_bytes_of(text);
    struct omq_http_error error = {0};
    enum omq_http_progress progress = OMQ_HTTP_MORE;
    while (all.len > 0 && progress != OMQ_HTTP_DONE && progress != OMQ_HTTP_REFUSED) {
        struct omq_bytes piece = OMQ_BYTES(all.data, OMQ_MIN(step, all.len));
        progress = omq_http_parser_feed(p, &piece, &error);
        all = OMQ_BYTES(piece.data, all.len - (size_t)(piece.data - all.data));
    }
    *left = all.len;
    return progress == OMQ_HTTP_DONE ? 200 : error.status;
}

static void a_request_reads_the_same_in_any_pieces(void **state) {
    (void)state;
    for (size_t step = 1; step < 200; step++) {
        struct omq_http_parser *p = omq_http_parser_new(MAX_BODY);
        size_t left = 0;
        assert_int_equal(
            feed(p,
                 "PUT /a%20b?x=1+2%26&flag&y=100% HTTP/1.1\r\nEmpty:\r\nTITLE:  a b \r\n"
                 "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n0\r\n"
                 "Origin: too late\r\n\r\nNEXT",
                 step, &left),
            200);
        const struct omq_http_request *r = omq_http_parser_request(p);
        assert_int_equal(left, strlen("NEXT"));
        assert_string_equal(r->method, "PUT");
        assert_string_equal(r->path, "/a%20b");
        assert_string_equal(omq_http_get(&r->query, "X"), "1 2&");
        assert_string_equal(omq_http_get(&r->query, "flag"), "");
        assert_string_equal(omq_http_get(&r->query, "y"), "100%");
        assert_string_equal(omq_http_get(&r->headers, "empty"), "");
        assert_string_equal(omq_http_get(&r->headers, "Title"), "a b");
        assert_null(omq_http_get(&r->headers, "Origin"));
        assert_true(omq_bytes_equal(omq_buf_view(&r->body), omq_bytes_of("abcde")) &&
                    r->keep_alive);
        omq_http_parser_free(p);
    }
}

static int status_of(const char *text) {
    struct omq_http_parser *p = omq_http_parser_new(MAX_BODY);
    size_t left = 0;
    int status = feed(p, text, SIZE_MAX, &left);
    omq_http_parser_free(p);
    return status;
}

#define POST "POST /t HTTP/1.1\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n"

static void bad_requests_are_refused(void **state) {
    static const struct {
        const char *name, *text;
        int status;
    } cases[] = {
        {"bare line feeds", "GET / HTTP/1.0\nA: b\n\n", 200},
        {"the largest body", POST "Content-Length: 8\r\n\r\n12345678", 200},
        {"a larger one, before it is sent", POST "Content-Length: 9\r\n\r\n", 413},
        {"a larger one in chunks", POST CHUNKED "\r\n8\r\n12345678\r\n1\r\n9\r\n0\r\n\r\n", 413},
        {"two lengths", POST "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400},
        {"a length and chunks", POST "Content-Length: 1\r\n" CHUNKED "\r\n0\r\n\r\n", 400},
        {"a negative length", POST "Content-Length: -1\r\n\r\n", 400},
        {"gzip", POST "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n", 501},
        {"two hosts", POST "Host: localhost\r\nhost: b\r\n\r\n", 400},
        {"two origins", POST "Origin: a\r\nOrigin: b\r\nC: d\r\n\r\n", 400},
        {"a zero byte", "GET /?a=%00 HTTP/1.1\r\n\r\n", 400},
        {"for a proxy", "GET http://demo.omq.alt/t HTTP/1.1\r\n\r\n", 400},
        {"a tunnel", "CONNECT demo.omq.alt:80 HTTP/1.1\r\n\r\n", 400},
        {"a space", "GET /a b HTTP/1.1\r\n\r\n", 400},
        {"HTTP/2", "GET / HTTP/2.0\r\n\r\n", 505},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++)
        if (status_of(cases[i].text) != cases[i].status)
            fail_msg("%s: got %d", cases[i].name, status_of(cases[i].text));
}

static void the_head_has_limits(void **state) {
    (void)state;
    for (int over = 0; over <= 1; over++) {
        int room = (int)(OMQ_HTTP_MAX_HEAD - strlen(POST "A: \r\n\r\n"));
        char *large = omq_format(POST "A: %0*d\r\n\r\n", room + over, 0);
        assert_int_equal(status_of(large), over ? 431 : 200);
        free(large);
        struct omq_buf many = {0};
        omq_buf_printf(&many, POST);
        for (int i = 0; i < OMQ_HTTP_MAX_FIELDS + over; i++)
            omq_buf_printf(&many, "A: b\r\n");
        omq_buf_printf(&many, "\r\n");
        assert_int_equal(status_of(omq_buf_text(&many)), over ? 431 : 200);
        omq_buf_free(&many);
    }
}

static void header_text_is_decoded(void **state) {
    static const char *const cases[][2] = {
        {"é", "é"},
        {"\xe9", "é"},
        {"%C3%A9", "%C3%A9"},
        {"=?UTF-8?B?w6k=?=", "é"},
        {"a =?utf-8?q?=C3=A9_x?= =?ISO-8859-1?Q?=E9?= b", "a é xé b"},
        {"=?UTF-8?B?w6k", "=?UTF-8?B?w6k"},
        {"=?UTF-8?B?*?=", "=?UTF-8?B?*?="},
        {"=?KOI8-R?B?w6k=?=", "=?KOI8-R?B?w6k=?="},
        {"=?", "=?"},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_buf text = {0};
        omq_http_header_text(&text, cases[i][0]);
        assert_string_equal(omq_buf_text(&text), cases[i][1]);
        omq_buf_free(&text);
    }
}

static void base64_is_that_of_rfc_4648(void **state) {
    static const char *const encoded[] = {"",         "Zg==",     "Zm8=",    "Zm9v",
                                          "Zm9vYg==", "Zm9vYmE=", "Zm9vYmFy"};
    (void)state;
    for (size_t len = 0; len < OMQ_COUNT(encoded); len++) {
        struct omq_buf text = {0}, plain = {0};
        omq_text_put_base64(&text, OMQ_BYTES("foobar", len));
        assert_string_equal(omq_buf_text(&text), encoded[len]);
        assert_true(omq_http_from_base64(&plain, omq_buf_view(&text)));
        assert_false(omq_http_from_base64(&plain, omq_bytes_of("Zm9vY")));
        assert_true(omq_bytes_equal(omq_buf_view(&plain), OMQ_BYTES("foobar", len)));
        omq_buf_free(&text);
        omq_buf_free(&plain);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_request_reads_the_same_in_any_pieces),
        cmocka_unit_test(bad_requests_are_refused),
        cmocka_unit_test(the_head_has_limits),
        cmocka_unit_test(header_text_is_decoded),
        cmocka_unit_test(base64_is_that_of_rfc_4648),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
