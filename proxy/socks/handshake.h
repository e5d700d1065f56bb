/* handshake.h - the server's side of SOCKS5 (RFC 1928, RFC 1929), with no I/O.
 * It names a target and never relays or resolves. */
#pragma once

#include "base/buf.h"

#define OMQ_SOCKS_MAX_MESSAGE 513 /* a login with the longest name and password */

enum omq_socks_state {
    OMQ_SOCKS_GREETING,
    OMQ_SOCKS_LOGIN,
    OMQ_SOCKS_REQUEST,
    OMQ_SOCKS_CONNECTED,
    /* The rest are refusals: send the reply, then close. */
    OMQ_SOCKS_NOT_SOCKS5,
    OMQ_SOCKS_NO_METHOD,
    OMQ_SOCKS_NOT_ADMITTED,
    OMQ_SOCKS_BAD_LOGIN,
    OMQ_SOCKS_NOT_CONNECT,
    OMQ_SOCKS_ADDRESS, /* an IP address, so the client resolved the name itself */
    OMQ_SOCKS_UNKNOWN_HOST,
};

/* Set the callbacks and zero the rest. */
struct omq_socks {
    void *ctx;
    bool (*login)(void *ctx, struct omq_bytes user, struct omq_bytes password);
    bool (*serves)(void *ctx, const char *host);
    bool barred; /* may be set too: no method is acceptable */
    enum omq_socks_state state;
    char host[256]; /* in lower case, without a final dot; '?' for a byte that no name holds */
};

/* Takes the whole messages at the start of `in`, appends their replies, and returns the number of
 * bytes used. It takes none once the state is OMQ_SOCKS_CONNECTED or later. */
size_t omq_socks_feed(struct omq_socks *s, struct omq_bytes in, struct omq_buf *reply);

/* Whether a stream that starts with this byte is MQTT; if not, it is taken for HTTP. */
bool omq_socks_is_mqtt(uint8_t first);
