#include "proxy/http/ntfy.h"

#include "proxy/http/publish_request.h"
#include "proxy/http/subscribe_request.h"
#include "tests/support/http.h"
#include "tests/support/unit.h"

#define NOW (1700000000 * OMQ_SECOND)

struct parsed {
    char *head;
    struct omq_http_request request;
};

static struct parsed parse(const char *line, const char *headers, const char *body) {
    struct parsed p = {omq_format("%s HTTP/1.1\r\n%s", line, headers)};
    struct omq_http_error error = {0};
    assert_true(test_http_request(&p.request, p.head, omq_bytes_of(body), &error));
    return p;
}

static void free_parsed(struct parsed *p) {
    omq_http_request_free(&p->request);
    free(p->head);
}

static void publishes_become_events(void **state) {
    static const struct {
        const char *line, *headers, *body;
        const char *want; /* in the event's JSON, or in the error */
        int status;
    } cases[] = {
        {"POST /t", "X-Title: a\r\nTitle: b\r\n", " x\n", "\"message\":\" x\\n\",\"title\":\"a\"}"},
        {"POST /t?t=a+b&p=URGENT&ta=x,,+y", "", "m",
         "\"title\":\"a b\",\"priority\":5,\"tags\":[\"x\",\"y\"]}"},
        {"POST /t", "Title: =?UTF-8?B?w6k=?=\r\n", "m", "\"title\":\"é\""},
        {"POST /t", "Title: %C3%A9\r\n", "m", "\"title\":\"%C3%A9\""},
        {"POST /t", "Priority: u=1, i\r\n", "m", "\"message\":\"m\"}"},
        {"POST /t?priority=2", "Priority: u=4\r\n", "m", "\"priority\":2"},
        {"POST /t", "Message: a\\nb\r\n", "", "\"message\":\"a\\nb\""},
        {"POST /t", "", "", "\"message\":\"triggered\""},
        {"POST /t?retain", "", "", "\"message\":\"\""},
        {"POST /v1/topic/a/%C3%A9", "", "", "\"topic\":\"a/é\",\"message\":\"\""},
        {"POST /t?property=a%3D1",
         "Property: b = 2=2\r\nMarkdown: yes\r\nIcon: http://localhost/\r\n", "m",
         "\"m\",\"content_type\":\"text/markdown\",\"properties\":{\"icon\":\"http://localhost/"
         "\",\"b\":\"2=2\",\"a\":\"1\"}}"},
        {"POST /", "",
         "\xef\xbb\xbf{\"topic\":\"a/"
         "b\",\"message\":\"m\",\"priority\":4,\"tags\":[\"x\",\"y\"],\"actions\":[],\"attach\":"
         "\"\"}",
         "\"topic\":\"a/b\",\"message\":\"m\",\"priority\":4,\"tags\":[\"x\",\"y\"]}"},
        {"POST /", "", "{\"topic\":\"t\",\"message\":{\"a\":1}}", "message must be text", 400},
        {"POST /", "", "{\"topic\":", "JSON object with a topic", 400},
        {"POST /", "", "{\"topic\":\"t\",\"delay\":\"1h\"}", "delay is not supported", 400},
        {"POST /", "", "{\"topic\":\"t\",\"actions\":[{}]}", "actions", 400},
        {"POST /t", "Attach: http://localhost/\r\n", "m", "attach is not supported", 400},
        {"POST /t", "Cache: no\r\n", "m", "cache=no", 400},
        {"POST /t", "Content-Encoding: gzip\r\n", "m", "Content-Encoding", 415},
        {"POST /t?priority=6", "", "m", "unknown priority", 400},
        {"POST /t?retain=maybe", "", "m", "retain", 400},
        {"POST /t?property=a", "", "m", "no =", 400},
        {"POST /t?title=%FF", "", "m", "not valid text", 400},
        {"POST /t", "Title: =?UTF-8?Q?a=00b?=\r\n", "m", "=00"},
        {"POST /a/b", "", "m", "letters", 404},
        {"POST /v1/topic/a/+", "", "m", "wildcard", 400},
        {"POST /v1/topic/a%00", "", "m", "not text", 400},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct parsed p = parse(cases[i].line, cases[i].headers, cases[i].body);
        struct omq_publish_request publish = {0};
        struct omq_http_error error = {0};
        struct omq_buf json = {0};
        bool ok = omq_publish_request_read(&publish, &p.request, &error);
        if (ok)
            omq_ntfy_put_message(&json, &publish.message, false);
        const char *got = ok ? omq_buf_text(&json) : error.diag.cause;
        if ((ok ? 0 : error.status) != cases[i].status || !strstr(got, cases[i].want))
            fail_msg("case %zu, %s: got %d %s", i, cases[i].line, error.status, got);
        omq_buf_free(&json);
        omq_publish_request_free(&publish);
        free_parsed(&p);
    }
}

static void subscriptions_are_read(void **state) {
    static const struct {
        const char *line;
        int status;
        enum omq_http_history history;
        omq_time since;
    } cases[] = {
        {"GET /t/json", 0, OMQ_HTTP_NO_HISTORY},
        {"GET /t/raw?poll=1", 0, OMQ_HTTP_ALL},
        {"GET /t/sse?since=Latest", 0, OMQ_HTTP_LATEST},
        {"GET /t/json?since=1h30m", 0, OMQ_HTTP_SINCE, NOW - 90 * OMQ_MINUTE},
        {"GET /t/json?since=2+d", 0, OMQ_HTTP_SINCE, NOW - 2 * OMQ_DAY},
        {"GET /t/json?since=1699999999", 0, OMQ_HTTP_SINCE, NOW - OMQ_SECOND},
        {"GET /t/json?since=1699999999000", 400},
        {"GET /t/json?since=yesterday", 400},
        {"GET /t/json?since=ezzzzzzzzzzz", 400},
        {"GET /t/json?priority=1,loud", 400},
        {"GET /t/json?poll&retained", 400},
        {"GET /", 404},
        {"GET /json", 404},
        {"GET /,/json", 404},
        {"GET /a/b/json", 404},
        {"GET /v1/topic/json", 404},
    };
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        struct parsed p = parse(cases[i].line, "", "");
        struct omq_subscribe_request options = {0};
        struct omq_http_error error = {0};
        bool ok = omq_subscribe_request_read(&options, &p.request, NOW, &error);
        if (error.status != cases[i].status ||
            (ok && (options.history != cases[i].history || options.since != cases[i].since)))
            fail_msg("%s: got %d %s", cases[i].line, error.status, error.diag.cause);
        omq_subscribe_request_free(&options);
        free_parsed(&p);
    }
}

static void ids_read_back(void **state) {
    (void)state;
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    uint8_t ref[OMQ_EVENT_REF_LEN], back[OMQ_EVENT_REF_LEN];
    memset(ref, 0xff, sizeof ref);
    assert_string_equal(omq_ntfy_id(ref).text, "eLygHa16AHYF");
    assert_false(omq_ntfy_parse_id("eLygHa16AHYG", back));
    for (int i = 0; i < 1000; i++, omq_rng_fill(rng, ref, sizeof ref)) {
        assert_true(omq_ntfy_parse_id(omq_ntfy_id(ref).text, back));
        assert_memory_equal(ref, back, sizeof ref);
    }
}

static void a_receipt_stays_under_4096_bytes(void **state) {
    (void)state;
    static uint8_t awkward[5000]; /* JSON takes six bytes for each */
    memset(awkward, 1, sizeof awkward);
    for (size_t len = 1; len < sizeof awkward; len += 17) {
        struct omq_buf json = {0};
        omq_ntfy_put_receipt(
            &json, &(struct omq_message){.topic = {awkward, len}, .payload = {awkward, len}});
        assert_true(json.len < 4096);
        assert_contains(omq_buf_text(&json), "\"message\":");
        omq_buf_free(&json);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(publishes_become_events),
        cmocka_unit_test(subscriptions_are_read),
        cmocka_unit_test(ids_read_back),
        cmocka_unit_test(a_receipt_stays_under_4096_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
