/* What tor sends us: control replies, and SOCKS answers. The same text is tried as an address. */

#include "net/tor/reply.h"
#include "net/tor/socks.h"
#include "tests/support/fuzz.h"

static void read_replies(const uint8_t *data, size_t size) {
    struct omq_tor_reply reply = {0};
    for (size_t at = 0, len = 0; at < size; at += len + 1) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        len = end ? (size_t)(end - data) - at : size - at;
        if (omq_tor_reply_feed(&reply, OMQ_BYTES(data + at, len)) != OMQ_OK)
            break;
        if (!reply.complete)
            continue;
        const char *text = omq_buf_text(&reply.text);
        OMQ_ASSERT(reply.code < 1000 && strlen(text) == reply.text.len);
        char *value = omq_tor_field(text, "COOKIEFILE");
        OMQ_ASSERT(!value || strlen(value) < reply.text.len);
        OMQ_ASSERT(omq_tor_word(text, 2).len <= reply.text.len);
        free(value);
    }
    omq_buf_free(&reply.text);
}

static void read_socks(const uint8_t *data, size_t size) {
    struct omq_socks_client client = {"user", "password", {"x.onion", 80}};
    struct omq_buf out = {0};
    for (size_t at = 0, len = 0; at < size && client.step != OMQ_SOCKS_CLIENT_DONE; at += len) {
        len = OMQ_MIN(size - at, omq_socks_client_wanted(&client));
        if (omq_socks_client_feed(&client, OMQ_BYTES(data + at, len), &out, NULL) != OMQ_OK)
            break;
    }
    omq_buf_free(&out);
}

static void read_address(const uint8_t *data, size_t size) {
    char *text = omq_dup(data, size);
    struct omq_endpoint first, second;
    if (omq_endpoint_parse(&first, text, NULL) == OMQ_OK) {
        OMQ_ASSERT(omq_endpoint_parse(&second, omq_endpoint_text(&first).text, NULL) == OMQ_OK);
        OMQ_ASSERT(first.len == second.len && !memcmp(&first.address, &second.address, first.len));
    }
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    read_replies(data, size);
    read_socks(data, size);
    read_address(data, size);
    return 0;
}
