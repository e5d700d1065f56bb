#include "net/schedule.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"

#define RETRY (10 * OMQ_MS) /* between writes to a socket that is full */

struct entry {
    uint64_t key;
    omq_time at;
    struct omq_link_frame frame; /* its body is owned */
};

struct omq_link_schedule {
    struct omq_link *link;
    int timer; /* the thread sleeps by reading it */
    pthread_t thread;
    struct omq_link_frame due[OMQ_SCHEDULE_MAX_WAITING]; /* the thread's own */

    pthread_mutex_t lock; /* over the rest, and over setting the timer */
    bool stopping;
    omq_time wakes_at;
    struct entry waiting[OMQ_SCHEDULE_MAX_WAITING]; /* by key */
    size_t waiting_count;
    uint64_t past[OMQ_SCHEDULE_MAX_WAITING]; /* a ring of the keys that no longer wait */
    size_t past_count;
};

static void free_body(struct omq_bytes body) {
    free((void *)(uintptr_t)body.data);
}

/* The setting is relative, since libfaketime takes an absolute one for a time of day. */
static void wake_at(struct omq_link_schedule *s, omq_time at) {
    omq_time wait = at == OMQ_NEVER ? 0 : omq_time_since(at, omq_clock_elapsed()) + 1;
    struct itimerspec setting = {
        .it_value = {(time_t)(wait / OMQ_SECOND), (long)(wait % OMQ_SECOND)}};
    int result = timerfd_settime(s->timer, 0, &setting, NULL);
    OMQ_ASSERT(result == 0);
    s->wakes_at = at;
}

/* Moves the bodies whose time has come to `due`, and returns how many. */
static size_t take_due(struct omq_link_schedule *s) {
    omq_time now = omq_clock_elapsed();
    size_t count = 0, kept = 0;
    for (size_t i = 0; i < s->waiting_count; i++) {
        struct entry entry = s->waiting[i];
        if (entry.at > now) {
            s->waiting[kept++] = entry;
            continue;
        }
        s->past[s->past_count++ % OMQ_COUNT(s->past)] = entry.key;
        if (now - entry.at > OMQ_SCHEDULE_OVERDUE)
            free_body(entry.frame.body);
        else
            s->due[count++] = entry.frame;
    }
    s->waiting_count = kept;
    return count;
}

static void *run(void *ctx) {
    struct omq_link_schedule *s = ctx;
    pthread_mutex_lock(&s->lock);
    while (!s->stopping) {
        size_t count = take_due(s);
        pthread_mutex_unlock(&s->lock);
        bool written = omq_link_write(s->link, s->due, count);
        for (size_t i = 0; i < count; i++)
            free_body(s->due[i].body);

        pthread_mutex_lock(&s->lock);
        omq_time next = written ? OMQ_NEVER : omq_clock_elapsed() + RETRY;
        for (size_t i = 0; i < s->waiting_count; i++)
            next = omq_time_min(next, s->waiting[i].at);
        wake_at(s, s->stopping ? 0 : next);
        pthread_mutex_unlock(&s->lock);

        uint64_t expiries = 0;
        ssize_t got = read(s->timer, &expiries, sizeof expiries);
        OMQ_ASSERT(got > 0 || errno == EINTR);
        pthread_mutex_lock(&s->lock);
    }
    pthread_mutex_unlock(&s->lock);
    return NULL;
}

static void destroy(struct omq_link_schedule *s) {
    for (size_t i = 0; i < s->waiting_count; i++)
        free_body(s->waiting[i].frame.body);
    pthread_mutex_destroy(&s->lock);
    close(s->timer);
    free(s);
}

enum omq_err omq_schedule_new(struct omq_link_schedule **out, struct omq_link *link,
                              struct omq_diag *diag) {
    int timer = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    if (timer < 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "raise the limit on open files",
                        "cannot make a timer: %s", strerror(errno));
    struct omq_link_schedule *s = omq_alloc(1, sizeof *s);
    s->link = link;
    s->timer = timer;
    pthread_mutex_init(&s->lock, NULL);
    enum omq_err err = omq_thread_start(&s->thread, run, s, diag);
    if (err == OMQ_OK)
        *out = s;
    else
        destroy(s);
    return err;
}

void omq_schedule_free(struct omq_link_schedule *s) {
    if (!s)
        return;
    pthread_mutex_lock(&s->lock);
    s->stopping = true;
    wake_at(s, 0);
    pthread_mutex_unlock(&s->lock);
    pthread_join(s->thread, NULL);
    destroy(s);
}

static bool is_past(const struct omq_link_schedule *s, uint64_t key) {
    for (size_t i = 0; i < OMQ_MIN(s->past_count, OMQ_COUNT(s->past)); i++)
        if (s->past[i] == key)
            return true;
    return false;
}

/* Returns the body that is left over, if any. A replacement does not touch the timer. */
static struct omq_bytes insert(struct omq_link_schedule *s, struct entry entry) {
    struct entry *place = s->waiting, *end = s->waiting + s->waiting_count;
    while (place < end && place->key < entry.key)
        place++;
    if (place < end && place->key == entry.key) {
        struct omq_bytes old = place->frame.body;
        place->frame = entry.frame;
        return old;
    }
    if (s->waiting_count == OMQ_COUNT(s->waiting) || is_past(s, entry.key))
        return entry.frame.body;
    memmove(place + 1, place, (size_t)(end - place) * sizeof *place);
    *place = entry;
    s->waiting_count++;
    if (entry.at < s->wakes_at)
        wake_at(s, 0); /* the thread works out its own sleep, so that no delay here adds to it */
    return (struct omq_bytes){0};
}

void omq_schedule_put(struct omq_link_schedule *s, omq_time at, uint64_t key,
                      struct omq_link_frame frame) {
    struct entry entry = {key, at, frame};
    entry.frame.body.data = omq_dup(frame.body.data, frame.body.len);
    pthread_mutex_lock(&s->lock);
    struct omq_bytes spare = insert(s, entry);
    pthread_mutex_unlock(&s->lock);
    free_body(spare);
}
