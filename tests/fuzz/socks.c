#include "proxy/socks/handshake.h"
#include "tests/support/fuzz.h"

static bool login(void *ctx, struct omq_bytes user, struct omq_bytes password) {
    (void)ctx;
    return user.len >= password.len;
}

static bool serves(void *ctx, const char *host) {
    (void)ctx;
    return host[0] == 'd';
}

/* Fed whole or a byte at a time, the handshake ends alike, and never waits on much. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_socks whole = {.login = login, .serves = serves}, slow = whole;
    struct omq_buf whole_reply = {0}, slow_reply = {0};
    size_t used = omq_socks_feed(&whole, OMQ_BYTES(data, size), &whole_reply), slow_used = 0;
    for (size_t have = 1; have <= size; have++)
        slow_used +=
            omq_socks_feed(&slow, OMQ_BYTES(data + slow_used, have - slow_used), &slow_reply);
    OMQ_ASSERT(whole.state == slow.state && used == slow_used);
    OMQ_ASSERT(omq_bytes_equal(omq_buf_view(&whole_reply), omq_buf_view(&slow_reply)));
    OMQ_ASSERT(whole.state >= OMQ_SOCKS_CONNECTED || size - used < OMQ_SOCKS_MAX_MESSAGE);
    omq_buf_free(&whole_reply);
    omq_buf_free(&slow_reply);
    return 0;
}
