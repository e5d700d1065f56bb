#include "net/connect.h"

#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

#include "base/text.h"
#include "net/socket.h"
#include "net/timer.h"

struct omq_connect {
    struct event_base *base;
    int fd;
    struct event *event;
    struct omq_timer *timer;
    char *password; /* NULL for a direct connection */
    struct omq_socks_client socks;
    int error;
    struct omq_diag why; /* what the timer will report */
    omq_connected_fn *done;
    void *ctx;
};

void omq_connect_cancel(struct omq_connect *a) {
    if (!a)
        return;
    if (a->event)
        event_free(a->event);
    if (a->fd >= 0)
        close(a->fd);
    omq_timer_free(a->timer);
    free(a->password);
    free(a);
}

static void finish(struct omq_connect *a, bool connected) {
    struct omq_diag why = a->why;
    omq_connected_fn *done = a->done;
    void *ctx = a->ctx;
    int error = a->error;
    int fd = connected ? a->fd : -1;
    if (connected)
        a->fd = -1;
    omq_connect_cancel(a);
    done(ctx, fd, error, connected ? NULL : &why);
}

static void on_timer(void *ctx) {
    finish(ctx, false);
}

/* An `error` of 0 means that the peer closed the connection. */
static void word_error(struct omq_connect *a, int error) {
    a->error = error;
    omq_diag_cause(&a->why, "%s%s", a->password ? "tor's SOCKS port: " : "",
                   strerror(error ? error : ECONNRESET));
}

static void await(struct omq_connect *a, short what, event_callback_fn then) {
    if (a->event)
        event_free(a->event);
    a->event = event_new(a->base, a->fd, (short)(what | EV_PERSIST), then, a);
    OMQ_ASSERT(a->event);
    event_add(a->event, NULL);
}

/* Messages are short and answered one by one, so the socket always has room. */
static bool send_message(struct omq_connect *a, struct omq_buf *message) {
    bool sent = message->len == 0 ||
                send(a->fd, message->data, message->len, MSG_NOSIGNAL) == (ssize_t)message->len;
    if (!sent)
        word_error(a, errno);
    omq_buf_free(message);
    return sent;
}

static void on_answer(int fd, short what, void *ctx) {
    struct omq_connect *a = ctx;
    struct omq_buf next = {0};
    uint8_t bytes[sizeof a->socks.answer];
    (void)what;
    ssize_t got = recv(fd, bytes, omq_socks_client_wanted(&a->socks), 0);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (got <= 0)
        word_error(a, got < 0 ? errno : 0);
    if (got <= 0 ||
        omq_socks_client_feed(&a->socks, OMQ_BYTES(bytes, (size_t)got), &next, &a->why) != OMQ_OK ||
        !send_message(a, &next))
        finish(a, false);
    else if (a->socks.step == OMQ_SOCKS_CLIENT_DONE)
        finish(a, true);
}

static void on_connected(int fd, short what, void *ctx) {
    struct omq_connect *a = ctx;
    struct omq_buf greeting = {0};
    (void)what;
    int error = omq_socket_error(fd);
    if (error)
        word_error(a, error);
    if (error || !a->password) {
        finish(a, !error);
        return;
    }
    omq_socks_client_begin(&greeting);
    if (send_message(a, &greeting))
        await(a, EV_READ, on_answer);
    else
        finish(a, false);
}

struct omq_connect *omq_connect(struct event_base *base, const struct omq_endpoint *to,
                                const struct omq_socks_client *socks, omq_time timeout,
                                omq_connected_fn *done, void *ctx) {
    struct omq_connect *a = omq_alloc(1, sizeof *a);
    *a = (struct omq_connect){.base = base, .done = done, .ctx = ctx};
    a->timer = omq_timer_new(base, on_timer, a);
    if (socks) {
        a->socks = *socks;
        a->socks.password = a->password = omq_strdup(socks->password);
    }
    a->fd = omq_socket_connect(to);
    if (a->fd < 0) {
        word_error(a, errno);
    } else {
        omq_diag_cause(&a->why, "no connection within %s", omq_text_duration(timeout).text);
        await(a, EV_WRITE, on_connected);
    }
    omq_timer_after(a->timer, a->fd >= 0 ? timeout : 0);
    return a;
}
