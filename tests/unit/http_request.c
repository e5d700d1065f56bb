/* Requests, as the server hands them to its user or refuses them. */
#include <event2/event.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"
#include "net/http/coding.h"
#include "net/http/server.h"
#include "net/timer.h"
#include "tests/support/loop.h"

#define MAX_BODY 8

struct exchange {
    void (*inspect)(const struct omq_http_request *request);
    size_t handled;
};

static void admit(void *ctx, struct omq_http_call *call, struct omq_http_request *request) {
    (void)ctx, (void)call;
    request->max_body = MAX_BODY;
    request->authorized = true;
}

static void handle(void *ctx, struct omq_http_call *call, const struct omq_http_request *request) {
    struct exchange *exchange = ctx;
    if (exchange->inspect && exchange->handled == 0)
        exchange->inspect(request);
    else if (exchange->inspect)
        assert_string_equal(request->method, "NEXT");
    exchange->handled++;
    omq_http_reply(call, 200, "text/plain", omq_bytes_of(""));
}

static bool is_read(int fd) {
    int unread = 0;
    return ioctl(fd, FIONREAD, &unread) != 0 || unread == 0;
}

static bool has_ended(int fd, struct omq_buf *answers) {
    char bytes[1024];
    ssize_t got = recv(fd, bytes, sizeof bytes, 0);
    omq_buf_put(answers, bytes, got > 0 ? (size_t)got : 0);
    return got == 0;
}

/* Sends `step` bytes at a time, and closes that side. Returns the first status, or 0. */
static int feed(struct exchange *exchange, const char *text, size_t step) {
    static const omq_time timeout = OMQ_HOUR;
    static const uint64_t max_connections = 1;
    struct test_loop loop = {.base = omq_loop_new()};
    struct omq_http_engine *engine = omq_http_engine_new(loop.base);
    struct omq_http_server *server = omq_http_server_new(&(struct omq_http_server_options){
        .engine = engine,
        .timeout = &timeout,
        .max_connections = &max_connections,
        .ctx = exchange,
        .admit = admit,
        .handle = handle,
    });
    int pair[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, pair), 0);
    omq_http_server_adopt(server, pair[0], (struct omq_http_peer){0});
    for (size_t len; (len = OMQ_MIN(step, strlen(text))) > 0; text += len) {
        run_until(&loop, is_read(pair[0]));
        assert_int_equal(send(pair[1], text, len, 0), len);
    }
    shutdown(pair[1], SHUT_WR);
    struct omq_buf answers = {0};
    run_until(&loop, has_ended(pair[1], &answers));
    size_t skip = strlen("HTTP/1.1 ");
    int status = answers.len > skip ? (int)strtol(omq_buf_text(&answers) + skip, NULL, 10) : 0;
    omq_buf_free(&answers);
    close(pair[1]);
    omq_http_server_free(server);
    omq_http_engine_free(engine);
    event_base_free(loop.base);
    return status;
}

static void inspect_pieces(const struct omq_http_request *r) {
    assert_string_equal(r->method, "PUT");
    assert_string_equal(r->path, "/a%20b");
    assert_string_equal(omq_http_get(&r->query, "X"), "1 2&");
    assert_string_equal(omq_http_get(&r->query, "flag"), "");
    assert_string_equal(omq_http_get(&r->query, "y"), "100%");
    assert_string_equal(omq_http_get(&r->headers, "empty"), "");
    assert_string_equal(omq_http_get(&r->headers, "Title"), "a b");
    assert_null(omq_http_get(&r->headers, "Origin"));
    assert_true(omq_bytes_equal(omq_buf_view(&r->body), omq_bytes_of("abcde")));
}

static void a_request_reads_the_same_in_any_pieces(void **state) {
    (void)state;
    for (size_t step = 1; step < 200; step++) {
        struct exchange exchange = {.inspect = inspect_pieces};
        assert_int_equal(
            feed(&exchange,
                 "PUT /a%20b?x=1+2%26&flag&y=100% HTTP/1.1\r\nEmpty:\r\nTITLE:  a b \r\n"
                 "Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n2\r\nde\r\n0\r\n"
                 "Origin: too late\r\n\r\nNEXT / HTTP/1.0\r\n\r\n",
                 step),
            200);
        assert_int_equal(exchange.handled, 2);
    }
}

static int status_of(const char *text) {
    return feed(&(struct exchange){0}, text, SIZE_MAX);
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
        {"a space in a name", POST "Origin : a\r\n\r\n", 400},
        {"TLS", "\x16\x03\x01", 400},
        {"a cut head", POST "A: b", 0},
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

static void a_head_larger_than_the_library_holds_is_refused(void **state) {
    static const struct {
        const char *start, *filler, *end;
        size_t count;
        int status;
    } cases[] = {
        {"GET /?", "a&", " HTTP/1.1\r\n\r\n", 10000, 431},
        {"GET /", "a", " HTTP/1.1\r\n\r\n", 100000, 414},
        {POST, "A:\r\n", "\r\n", 7000, 431},
        {POST "A: ", "a", "\r\n\r\n", 100000, 431},
        {POST "Cookie: ", "a;", "\r\n\r\n", 10000, 431},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct omq_buf text = {0};
        omq_buf_printf(&text, "%s", cases[i].start);
        for (size_t n = 0; n < cases[i].count; n++)
            omq_buf_printf(&text, "%s", cases[i].filler);
        omq_buf_printf(&text, "%s", cases[i].end);
        int status = status_of(omq_buf_text(&text));
        if (status != cases[i].status)
            fail_msg("case %zu: got %d", i, status);
        omq_buf_free(&text);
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
        cmocka_unit_test(a_head_larger_than_the_library_holds_is_refused),
        cmocka_unit_test(header_text_is_decoded),
        cmocka_unit_test(base64_is_that_of_rfc_4648),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
