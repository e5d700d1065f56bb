#include "proxy/socks/handshake.h"

#include "tests/support/unit.h"

#define B(text)                                                                                    \
    { (const uint8_t *)(text), sizeof(text) - 1 }
#define HELLO "\5\1\0"
#define NAME "\5\1\0\3"
#define PORT "\7\133"
#define REPLY(code) "\5" code "\0\1\0\0\0\0\0\0"

static bool login(void *ctx, struct omq_bytes user, struct omq_bytes password) {
    (void)ctx;
    (void)user;
    return !omq_bytes_equal(password, omq_bytes_of("bad"));
}

static bool serves(void *ctx, const char *host) {
    (void)ctx;
    return strcmp(host, "demo.omq.alt") == 0;
}

static const struct {
    const char *name;
    struct omq_bytes in, reply;
    enum omq_socks_state state;
} cases[] = {
    {"plain", B(HELLO NAME "\14demo.omq.alt" PORT), B("\5\0" REPLY("\0")), OMQ_SOCKS_CONNECTED},
    {"case and dot", B(HELLO NAME "\15Demo.OMQ.alt." PORT), B("\5\0" REPLY("\0")),
     OMQ_SOCKS_CONNECTED},
    {"password only", B("\5\1\2"), B("\5\2"), OMQ_SOCKS_LOGIN},
    {"password preferred", B("\5\3\0\1\2"), B("\5\2"), OMQ_SOCKS_LOGIN},
    {"empty password", B("\5\1\2\1\1u\0"), B("\5\2\1\0"), OMQ_SOCKS_REQUEST},
    {"wrong password", B("\5\1\2\1\1u\3bad"), B("\5\2\1\1"), OMQ_SOCKS_BAD_LOGIN},
    {"GSSAPI only", B("\5\1\1"), B("\5\377"), OMQ_SOCKS_NO_METHOD},
    {"no method", B("\5\0"), B("\5\377"), OMQ_SOCKS_NO_METHOD},
    {"SOCKS4", B("\4\1"), B(""), OMQ_SOCKS_NOT_SOCKS5},
    {"localhost", B(HELLO NAME "\11localhost" PORT), B("\5\0" REPLY("\2")), OMQ_SOCKS_UNKNOWN_HOST},
    {"zero in name", B(HELLO NAME "\16demo.omq.alt\0x" PORT), B("\5\0" REPLY("\2")),
     OMQ_SOCKS_UNKNOWN_HOST},
    {"empty name", B(HELLO NAME "\0" PORT), B("\5\0" REPLY("\2")), OMQ_SOCKS_UNKNOWN_HOST},
    {"IPv4", B(HELLO "\5\1\0\1\177\0\0\1" PORT), B("\5\0" REPLY("\2")), OMQ_SOCKS_ADDRESS},
    {"IPv6", B(HELLO "\5\1\0\4\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1" PORT), B("\5\0" REPLY("\2")),
     OMQ_SOCKS_ADDRESS},
    {"address as a name", B(HELLO NAME "\011127.0.0.1" PORT), B("\5\0" REPLY("\2")),
     OMQ_SOCKS_ADDRESS},
    {"BIND", B(HELLO "\5\2\0\3\14demo.omq.alt" PORT), B("\5\0" REPLY("\7")), OMQ_SOCKS_NOT_CONNECT},
    {"address type 9", B(HELLO "\5\1\0\11"), B("\5\0" REPLY("\10")), OMQ_SOCKS_NOT_SOCKS5},
};

static void answers_the_same_however_the_bytes_are_cut(void **state) {
    (void)state;
    for (size_t i = 0; i < OMQ_COUNT(cases); i++) {
        for (size_t step = 1; step <= cases[i].in.len; step++) {
            struct omq_socks s = {.login = login, .serves = serves};
            struct omq_buf reply = {0};
            size_t used = 0;
            for (size_t have = 0; have < cases[i].in.len;) {
                have = OMQ_MIN(have + step, cases[i].in.len);
                used += omq_socks_feed(&s, OMQ_BYTES(cases[i].in.data + used, have - used), &reply);
            }
            if (s.state != cases[i].state || !omq_bytes_equal(omq_buf_view(&reply), cases[i].reply))
                fail_msg("%s, %zu bytes at a time: state %d", cases[i].name, step, s.state);
            omq_buf_free(&reply);
        }
    }
}

static void leaves_early_data_to_the_app(void **state) {
    (void)state;
    struct omq_bytes in = B(HELLO NAME "\14demo.omq.alt" PORT "\20\14");
    struct omq_socks s = {.login = login, .serves = serves};
    struct omq_buf reply = {0};
    size_t used = omq_socks_feed(&s, in, &reply);
    assert_int_equal(used, in.len - 2);
    assert_true(omq_socks_is_mqtt(in.data[used]));
    assert_false(omq_socks_is_mqtt('G'));
    omq_buf_free(&reply);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(answers_the_same_however_the_bytes_are_cut),
        cmocka_unit_test(leaves_early_data_to_the_app),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
