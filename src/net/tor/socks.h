/* socks.h - the client's side of SOCKS5 (RFC 1928 and 1929), as tor speaks it. No I/O. */
#pragma once

#include "base/buf.h"
#include "net/endpoint.h"

enum omq_socks_client_step {
    OMQ_SOCKS_CLIENT_METHOD,
    OMQ_SOCKS_CLIENT_LOGIN,
    OMQ_SOCKS_CLIENT_CONNECT,
    OMQ_SOCKS_CLIENT_DONE
};

/* The caller sets the first four members, and zeroes the rest. */
struct omq_socks_client {
    const char *user, *password;
    struct omq_host_port target;
    bool resolve; /* sends tor's command RESOLVE in place of CONNECT */
    enum omq_socks_client_step step;
    uint8_t answer[262];
    size_t answer_len;
};

/* Appends the first message. It offers only a login, since the login is what isolates circuits. */
void omq_socks_client_begin(struct omq_buf *out);
/* How many bytes to read next. Any more would belong to the stream. */
size_t omq_socks_client_wanted(const struct omq_socks_client *s);
/* Takes at most that many bytes, and appends the next message if one is due. */
OMQ_MUST_USE enum omq_err omq_socks_client_feed(struct omq_socks_client *s, struct omq_bytes bytes,
                                                struct omq_buf *out, struct omq_diag *diag);
