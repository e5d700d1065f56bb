#include "net/delay.h"

#include <errno.h>
#include <event2/event.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/clock.h"
#include "base/deque.h"
#include "crypto/random.h"
#include "net/timer.h"

struct chunk {
    omq_time due;
    struct omq_buf bytes;
};

struct omq_delay {
    struct omq_latency latency;
    omq_arrived_fn *arrived;
    void *ctx;
    struct event *readable;
    struct omq_timer *timer;
    struct omq_deque chunks;
    size_t held;
    bool ended;
};

static void free_chunk(struct chunk *chunk) {
    omq_buf_free(&chunk->bytes);
    free(chunk);
}

static void set_events(struct omq_delay *d) {
    const struct chunk *first = omq_deque_at(&d->chunks, 0);
    if (first)
        omq_timer_after(d->timer, omq_time_since(first->due, omq_clock_monotonic()));
    if (!d->ended && d->held < OMQ_DELAY_MAX_HELD)
        event_add(d->readable, NULL);
}

static void on_timer(void *ctx) {
    struct omq_delay *d = ctx;
    omq_time now = omq_clock_monotonic();
    for (struct chunk *c; (c = omq_deque_at(&d->chunks, 0)) && c->due <= now;) {
        omq_deque_pop(&d->chunks);
        d->held -= sizeof *c + c->bytes.len;
        d->arrived(d->ctx, omq_buf_view(&c->bytes));
        free_chunk(c);
    }
    set_events(d);
}

/* Everything that is there shares one draw, so a long write is no later than a short one. */
static void on_readable(int fd, short what, void *ctx) {
    struct omq_delay *d = ctx;
    struct chunk chunk = {.due = omq_clock_monotonic() + d->latency.delay};
    uint8_t piece[16 * OMQ_KIB];
    ssize_t got = 0;
    (void)what;
    while ((got = read(fd, piece, sizeof piece)) > 0) {
        omq_buf_put(&chunk.bytes, piece, (size_t)got);
        if (d->held + chunk.bytes.len >= OMQ_DELAY_MAX_HELD)
            break;
    }
    d->ended = chunk.bytes.len == 0 && (got == 0 || (errno != EAGAIN && errno != EINTR));
    if (chunk.bytes.len > 0 || d->ended) {
        chunk.due += omq_rng_exponential(omq_rng_system(), d->latency.jitter);
        d->held += sizeof chunk + chunk.bytes.len;
        omq_deque_push(&d->chunks, omq_dup(&chunk, sizeof chunk));
    }
    set_events(d);
}

struct omq_delay *omq_delay_new(struct event_base *base, int fd, struct omq_latency latency,
                                omq_arrived_fn *arrived, void *ctx) {
    struct omq_delay *d = omq_alloc(1, sizeof *d);
    *d = (struct omq_delay){
        .latency = latency,
        .arrived = arrived,
        .ctx = ctx,
        .readable = event_new(base, fd, EV_READ, on_readable, d),
        .timer = omq_timer_new(base, on_timer, d),
    };
    OMQ_ASSERT(d->readable);
    set_events(d);
    return d;
}

void omq_delay_free(struct omq_delay *d) {
    if (!d)
        return;
    while (d->chunks.len > 0)
        free_chunk(omq_deque_pop(&d->chunks));
    omq_deque_free(&d->chunks);
    event_free(d->readable);
    omq_timer_free(d->timer);
    free(d);
}
