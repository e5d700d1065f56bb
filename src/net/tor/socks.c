#include "net/tor/socks.h"

enum { SOCKS5 = 5, LOGIN_VERSION = 1, METHOD_LOGIN = 2 };
enum { COMMAND_CONNECT = 1, COMMAND_RESOLVE = 0xF0 };
enum { ADDRESS_NAME = 3, ADDRESS_IPV6 = 4 };

/* Codes from 0xF0 are tor's ExtendedErrors. */
static const char *refusal(uint8_t code) {
    switch (code) {
    case 0x04:
    case 0xF0:
        return "Tor cannot find it; it is down, or has only just started";
    case 0x05:
        return "it refused the connection";
    case 0x06:
    case 0xF7:
        return "it did not answer in time";
    case 0xF2:
    case 0xF3:
        return "it is listed in Tor, but does not answer";
    case 0xF4:
    case 0xF5:
        return "it is private, and does not accept our key";
    case 0xF6:
        return "its onion address is not valid";
    default:
        return "Tor could not connect to it";
    }
}

void omq_socks_client_begin(struct omq_buf *out) {
    omq_buf_put(out, (const uint8_t[]){SOCKS5, 1, METHOD_LOGIN}, 3);
}

/* version | code | 0 | kind | address | port, where a name starts with its length. */
static size_t answer_len(const struct omq_socks_client *s) {
    if (s->step != OMQ_SOCKS_CLIENT_CONNECT)
        return s->step == OMQ_SOCKS_CLIENT_DONE ? 0 : 2;
    if (s->answer_len < 5)
        return 5;
    if (s->answer[3] == ADDRESS_NAME)
        return 7 + (size_t)s->answer[4];
    return s->answer[3] == ADDRESS_IPV6 ? 22 : 10;
}

size_t omq_socks_client_wanted(const struct omq_socks_client *s) {
    return answer_len(s) - s->answer_len;
}

enum omq_err omq_socks_client_feed(struct omq_socks_client *s, struct omq_bytes bytes,
                                   struct omq_buf *out, struct omq_diag *diag) {
    OMQ_ASSERT(bytes.len > 0 && bytes.len <= omq_socks_client_wanted(s));
    memcpy(s->answer + s->answer_len, bytes.data, bytes.len);
    s->answer_len += bytes.len;
    if (omq_socks_client_wanted(s) > 0)
        return OMQ_OK;

    uint8_t version = s->answer[0], code = s->answer[1];
    if (s->step == OMQ_SOCKS_CLIENT_METHOD && version == SOCKS5 && code == METHOD_LOGIN) {
        omq_buf_u8(out, LOGIN_VERSION);
        omq_buf_bytes8(out, omq_bytes_of(s->user));
        omq_buf_bytes8(out, omq_bytes_of(s->password));
    } else if (s->step == OMQ_SOCKS_CLIENT_LOGIN && code == 0) {
        uint8_t command = s->resolve ? COMMAND_RESOLVE : COMMAND_CONNECT;
        omq_buf_put(out, (const uint8_t[]){SOCKS5, command, 0, ADDRESS_NAME}, 4);
        omq_buf_bytes8(out, omq_bytes_of(s->target.host));
        omq_buf_u16(out, s->target.port);
    } else if (s->step != OMQ_SOCKS_CLIENT_CONNECT || version != SOCKS5) {
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "check tor's SocksPort",
                        "tor's SOCKS port does not speak SOCKS5 with a login");
    } else if (code != 0) {
        return OMQ_FAIL(diag, OMQ_ERR_IO, "", "%s", refusal(code));
    }
    s->step++;
    s->answer_len = 0;
    return OMQ_OK;
}
