#include "net/tor/control.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/stat.h>

#include "base/deque.h"
#include "base/file.h"
#include "base/text.h"
#include "crypto/hash.h"
#include "crypto/random.h"
#include "net/socket.h"
#include "net/timer.h"

#define COOKIE_LEN 32
#define NONCE_LEN 32
#define ANSWER_TIMEOUT (30 * OMQ_SECOND)
#define SERVER_KEY "Tor safe cookie authentication server-to-controller hash"
#define CLIENT_KEY "Tor safe cookie authentication controller-to-server hash"
#define WRONG_PORT "check that tor.control names tor's ControlPort, not its SocksPort"

struct command {
    omq_control_fn *answered;
    void *ctx;
};

struct omq_control {
    struct omq_control_handler handler;
    struct omq_control_login login;
    struct omq_endpoint_text name;
    struct bufferevent *stream;
    struct omq_timer *timer; /* an overdue answer, or a failure to report */
    struct omq_tor_reply reply;
    struct omq_deque commands;
    struct omq_buf secret; /* cookie | our nonce */
    bool ready, failed;
    struct omq_diag why;
};

/* Reports `why` from the timer, so that no caller finds the connection gone under it. */
static void fail(struct omq_control *c, const char *hint) {
    omq_diag_hint(&c->why, "%s", hint);
    c->failed = true;
    if (c->stream)
        bufferevent_disable(c->stream, EV_READ | EV_WRITE);
    omq_timer_after(c->timer, 0);
}

static void fail_to_connect(struct omq_control *c, int error) {
    omq_diag_cause(&c->why, "cannot reach tor's control port at %s: %s", c->name.text,
                   strerror(error));
    fail(c, error == EACCES ? "add this user to tor's group (debian-tor), and log in again"
                            : "start tor, or correct tor.control; without that setting a tor is "
                              "launched for you");
}

static void on_timer(void *ctx) {
    struct omq_control *c = ctx;
    if (!c->failed) {
        omq_diag_cause(&c->why, "tor's control port at %s does not answer", c->name.text);
        omq_diag_hint(&c->why, "%s", c->ready ? "restart tor" : WRONG_PORT);
    }
    struct omq_diag why = c->why;
    c->handler.closed(c->handler.ctx, &why);
}

static void on_authenticated(void *ctx, unsigned code, const char *text) {
    struct omq_control *c = ctx;
    (void)text;
    if (code != 250) {
        omq_diag_cause(&c->why, "tor refused the %s", c->login.password ? "password" : "cookie");
        fail(c, c->login.password ? "set tor.password to the one behind HashedControlPassword"
                                  : "set tor.cookie to this tor's cookie file");
        return;
    }
    c->ready = true;
    c->handler.ready(c->handler.ctx);
}

static void authenticate(struct omq_control *c, struct omq_bytes proof) {
    struct omq_buf hex = {0};
    omq_text_put_hex(&hex, proof);
    omq_control_send(c, on_authenticated, c, "AUTHENTICATE %s", omq_buf_text(&hex));
    omq_buf_free(&hex);
}

static bool read_hex_field(struct omq_buf *out, const char *text, const char *key, size_t len) {
    char *hex = omq_tor_field(text, key);
    bool ok = hex && omq_text_from_hex(out, omq_bytes_of(hex)) && out->len == len;
    free(hex);
    return ok;
}

static void on_challenge(void *ctx, unsigned code, const char *text) {
    struct omq_control *c = ctx;
    struct omq_buf theirs = {0}, nonce = {0};
    uint8_t hash[OMQ_HASH_LEN];
    bool ok = code == 250 && read_hex_field(&theirs, text, "SERVERHASH", sizeof hash) &&
              read_hex_field(&nonce, text, "SERVERNONCE", NONCE_LEN);
    omq_hmac(hash, omq_bytes_of(SERVER_KEY), omq_buf_view(&c->secret), omq_buf_view(&nonce));
    if (ok && omq_secret_equal(hash, theirs.data, sizeof hash)) {
        omq_hmac(hash, omq_bytes_of(CLIENT_KEY), omq_buf_view(&c->secret), omq_buf_view(&nonce));
        authenticate(c, OMQ_BYTES(hash, sizeof hash));
    } else {
        omq_diag_cause(&c->why, "the program at %s does not know the cookie", c->name.text);
        fail(c, "set tor.cookie to this tor's cookie file, or correct tor.control");
    }
    omq_buf_free(&theirs);
    omq_buf_free(&nonce);
    omq_buf_free(&c->secret);
}

/* The peer may have chosen the path, so anything that could block or is no cookie is refused. */
static bool read_cookie(struct omq_control *c, const char *path) {
    struct stat info;
    if (stat(path, &info) == 0 && (!S_ISREG(info.st_mode) || info.st_size != COOKIE_LEN)) {
        omq_diag_cause(&c->why, "%s is not a cookie of tor's", path);
        return false;
    }
    return strcmp(path, "-") != 0 && omq_file_read(path, COOKIE_LEN, &c->secret, &c->why) == OMQ_OK;
}

static void challenge(struct omq_control *c, const char *path) {
    if (!read_cookie(c, path)) {
        omq_diag_cause(&c->why, "cannot use tor's cookie: %s", c->why.cause);
        fail(c, "add this user to tor's group (debian-tor), or set tor.cookie or tor.password");
        return;
    }

    uint8_t *nonce = omq_buf_extend(&c->secret, NONCE_LEN);
    omq_rng_fill(omq_rng_system(), nonce, NONCE_LEN);
    omq_control_send(c, on_challenge, c, "AUTHCHALLENGE SAFECOOKIE %s",
                     omq_text_hex(nonce, NONCE_LEN).text);
}

static void on_protocol_info(void *ctx, unsigned code, const char *text) {
    struct omq_control *c = ctx;
    char *methods = omq_tor_field(text, "METHODS");
    char *named = omq_tor_field(text, "COOKIEFILE");
    const char *cookie = c->login.cookie ? c->login.cookie : named;
    if (code != 250 || !methods) {
        omq_diag_cause(&c->why, "the program at %s is not tor's control port", c->name.text);
        fail(c, WRONG_PORT);
    } else if (c->login.password && strstr(methods, "HASHEDPASSWORD")) {
        authenticate(c, omq_bytes_of(c->login.password));
    } else if (cookie && strstr(methods, "SAFECOOKIE")) {
        challenge(c, cookie);
    } else if (strstr(methods, "NULL") && !c->login.cookie && !c->login.password) {
        authenticate(c, omq_bytes_of(""));
    } else {
        omq_diag_cause(&c->why, "tor offers no way to log in that is set up here (it offers %s)",
                       methods);
        fail(c, "set tor.password, or put CookieAuthentication 1 in its torrc");
    }
    free(methods);
    free(named);
}

static bool dispatch(struct omq_control *c) {
    const char *text = omq_buf_text(&c->reply.text);
    if (c->reply.code == OMQ_TOR_EVENT) {
        if (c->ready)
            c->handler.event(c->handler.ctx, text);
        return true;
    }
    struct command *command = omq_deque_pop(&c->commands);
    if (!command)
        return false;
    omq_timer_after(c->timer, c->commands.len > 0 ? ANSWER_TIMEOUT : OMQ_NEVER);
    if (command->answered)
        command->answered(command->ctx, c->reply.code, text);
    free(command);
    return true;
}

static void on_readable(struct bufferevent *stream, void *ctx) {
    struct omq_control *c = ctx;
    struct evbuffer *input = bufferevent_get_input(stream);
    bool ok = true;
    char *line = NULL;
    size_t len = 0;
    while (ok && !c->failed && (line = evbuffer_readln(input, &len, EVBUFFER_EOL_CRLF))) {
        ok = omq_tor_reply_feed(&c->reply, OMQ_BYTES(line, len)) == OMQ_OK &&
             (!c->reply.complete || dispatch(c));
        free(line);
    }
    if (!ok || evbuffer_get_length(input) > OMQ_TOR_MAX_REPLY) {
        omq_diag_cause(&c->why, "the program at %s is not tor's control port", c->name.text);
        fail(c, WRONG_PORT);
    }
}

static void on_stream_event(struct bufferevent *stream, short what, void *ctx) {
    struct omq_control *c = ctx;
    (void)stream;
    if (c->failed)
        return;
    if (!c->ready && (what & BEV_EVENT_ERROR)) {
        fail_to_connect(c, errno);
        return;
    }
    omq_diag_cause(&c->why, "tor closed its control connection at %s", c->name.text);
    fail(c, c->ready ? "it is used again as soon as it is back" : WRONG_PORT);
}

struct omq_control *omq_control_new(struct event_base *base, const struct omq_endpoint *endpoint,
                                    struct omq_control_login login,
                                    const struct omq_control_handler *handler) {
    struct omq_control *c = omq_alloc(1, sizeof *c);
    c->handler = *handler;
    c->login = login;
    c->name = omq_endpoint_text(endpoint);
    c->timer = omq_timer_new(base, on_timer, c);
    int fd = omq_socket_connect(endpoint);
    if (fd < 0) {
        fail_to_connect(c, errno);
        return c;
    }
    c->stream = bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE);
    OMQ_ASSERT(c->stream);
    bufferevent_setcb(c->stream, on_readable, NULL, on_stream_event, c);
    bufferevent_enable(c->stream, EV_READ);
    omq_control_send(c, on_protocol_info, c, "PROTOCOLINFO 1");
    return c;
}

void omq_control_free(struct omq_control *c) {
    if (!c)
        return;
    if (c->stream)
        bufferevent_free(c->stream);
    omq_deque_free_all(&c->commands);
    omq_timer_free(c->timer);
    omq_buf_free(&c->reply.text);
    omq_buf_free(&c->secret);
    free(c);
}

static void wipe_line(const void *line, size_t len, void *owned) {
    (void)line;
    omq_wipe_free(owned, len);
}

void omq_control_send(struct omq_control *c, omq_control_fn *answered, void *ctx,
                      const char *format, ...) {
    if (c->failed)
        return;
    va_list args;
    va_start(args, format);
    char *line = omq_vformat(format, args);
    va_end(args);
    size_t len = strlen(line);
    OMQ_ASSERT(len > 0 && !strpbrk(line, "\r\n"));
    /* By reference, so that the only copy of a key in it is wiped once sent. */
    evbuffer_add_reference(bufferevent_get_output(c->stream), line, len, wipe_line, line);
    bufferevent_write(c->stream, "\r\n", 2);

    if (c->commands.len == 0)
        omq_timer_after(c->timer, ANSWER_TIMEOUT);
    omq_deque_push(&c->commands, omq_dup(&(struct command){answered, ctx}, sizeof(struct command)));
}

void omq_control_forget(struct omq_control *c, const void *ctx) {
    for (size_t i = 0; i < c->commands.len; i++) {
        struct command *command = omq_deque_at(&c->commands, i);
        if (command->ctx == ctx)
            command->answered = NULL;
    }
}
