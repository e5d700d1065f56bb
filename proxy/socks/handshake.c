#include "proxy/socks/handshake.h"

#include <ctype.h>

#include "base/reader.h"

enum { SOCKS_VERSION = 5, LOGIN_VERSION = 1, COMMAND_CONNECT = 1, MQTT_CONNECT = 0x10 };
enum { METHOD_NONE = 0, METHOD_PASSWORD = 2, METHOD_REFUSED = 0xff };
enum { ADDRESS_IPV4 = 1, ADDRESS_NAME = 3, ADDRESS_IPV6 = 4 };
enum { REPLY_OK = 0, REPLY_NOT_ALLOWED = 2, REPLY_BAD_COMMAND = 7, REPLY_BAD_ADDRESS = 8 };

/* Each step returns the next state, or the same one if the message is not whole yet. */

static bool offers(struct omq_bytes methods, uint8_t method) {
    return methods.len > 0 && memchr(methods.data, method, methods.len);
}

/* greeting = version:u8 | methods:bytes8 */
static enum omq_socks_state greet(const struct omq_socks *s, struct omq_reader *r,
                                  struct omq_buf *reply) {
    if (omq_reader_u8(r) != SOCKS_VERSION)
        return OMQ_SOCKS_NOT_SOCKS5;
    struct omq_bytes methods = omq_reader_bytes8(r);
    if (r->failed)
        return OMQ_SOCKS_GREETING;
    omq_buf_u8(reply, SOCKS_VERSION);
    if (s->barred) {
        omq_buf_u8(reply, METHOD_REFUSED);
        return OMQ_SOCKS_NOT_ADMITTED;
    }
    if (offers(methods, METHOD_PASSWORD)) {
        omq_buf_u8(reply, METHOD_PASSWORD);
        return OMQ_SOCKS_LOGIN;
    }
    bool open = offers(methods, METHOD_NONE);
    omq_buf_u8(reply, open ? METHOD_NONE : METHOD_REFUSED);
    return open ? OMQ_SOCKS_REQUEST : OMQ_SOCKS_NO_METHOD;
}

/* login = version:u8 | user:bytes8 | password:bytes8 */
static enum omq_socks_state log_in(struct omq_socks *s, struct omq_reader *r,
                                   struct omq_buf *reply) {
    if (omq_reader_u8(r) != LOGIN_VERSION)
        return OMQ_SOCKS_NOT_SOCKS5;
    struct omq_bytes user = omq_reader_bytes8(r);
    struct omq_bytes password = omq_reader_bytes8(r);
    if (r->failed)
        return OMQ_SOCKS_LOGIN;
    bool accepted = s->login(s->ctx, user, password);
    omq_buf_u8(reply, LOGIN_VERSION);
    omq_buf_u8(reply, !accepted);
    return accepted ? OMQ_SOCKS_REQUEST : OMQ_SOCKS_BAD_LOGIN;
}

/* Always with the IPv4 address 0.0.0.0:0, since mosquitto cannot read a reply that has a name. */
static enum omq_socks_state answer(struct omq_buf *reply, uint8_t code, enum omq_socks_state next) {
    const uint8_t bytes[10] = {SOCKS_VERSION, code, 0, ADDRESS_IPV4};
    omq_buf_put(reply, bytes, sizeof bytes);
    return next;
}

static void set_host(struct omq_socks *s, struct omq_bytes name) {
    if (name.len > 0 && name.data[name.len - 1] == '.')
        name.len--;
    for (size_t i = 0; i < name.len; i++)
        s->host[i] = (char)(isgraph(name.data[i]) ? tolower(name.data[i]) : '?');
    s->host[name.len] = '\0';
}

/* Some clients send a literal address in the field for a name. */
static bool is_address(const char *host) {
    return strchr(host, ':') || (*host && host[strspn(host, "0123456789.")] == '\0');
}

/* request = version:u8 | command:u8 | 0:u8 | address_type:u8 | address | port:u16 */
static enum omq_socks_state request(struct omq_socks *s, struct omq_reader *r,
                                    struct omq_buf *reply) {
    if (omq_reader_u8(r) != SOCKS_VERSION)
        return OMQ_SOCKS_NOT_SOCKS5;
    uint8_t command = omq_reader_u8(r);
    omq_reader_u8(r);
    uint8_t type = omq_reader_u8(r);
    if (r->failed)
        return OMQ_SOCKS_REQUEST;
    if (type != ADDRESS_NAME && type != ADDRESS_IPV4 && type != ADDRESS_IPV6)
        return answer(reply, REPLY_BAD_ADDRESS, OMQ_SOCKS_NOT_SOCKS5);
    struct omq_bytes target = type == ADDRESS_NAME
                                  ? omq_reader_bytes8(r)
                                  : omq_reader_take(r, type == ADDRESS_IPV4 ? 4 : 16);
    omq_reader_u16(r); /* any port will do */
    if (r->failed)
        return OMQ_SOCKS_REQUEST;

    if (command != COMMAND_CONNECT)
        return answer(reply, REPLY_BAD_COMMAND, OMQ_SOCKS_NOT_CONNECT);
    if (type == ADDRESS_NAME)
        set_host(s, target);
    if (type != ADDRESS_NAME || is_address(s->host))
        return answer(reply, REPLY_NOT_ALLOWED, OMQ_SOCKS_ADDRESS);
    if (!s->serves(s->ctx, s->host))
        return answer(reply, REPLY_NOT_ALLOWED, OMQ_SOCKS_UNKNOWN_HOST);
    return answer(reply, REPLY_OK, OMQ_SOCKS_CONNECTED);
}

size_t omq_socks_feed(struct omq_socks *s, struct omq_bytes in, struct omq_buf *reply) {
    struct omq_reader r = omq_reader_of(in);
    size_t used = 0;
    while (s->state < OMQ_SOCKS_CONNECTED && r.left > 0) {
        enum omq_socks_state before = s->state;
        if (before == OMQ_SOCKS_GREETING)
            s->state = greet(s, &r, reply);
        else if (before == OMQ_SOCKS_LOGIN)
            s->state = log_in(s, &r, reply);
        else
            s->state = request(s, &r, reply);
        if (s->state == before)
            break;
        used = in.len - r.left;
    }
    return used;
}

bool omq_socks_is_mqtt(uint8_t first) {
    return first == MQTT_CONNECT;
}
