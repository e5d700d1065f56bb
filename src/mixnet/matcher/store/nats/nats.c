/* Joins the event loop to a thread that waits for the cluster. */
#include "mixnet/matcher/store/nats/nats.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"
#include "base/wakeup.h"
#include "crypto/table.h"
#include "mixnet/matcher/store/nats/mirror.h"
#include "mixnet/matcher/store/nats/read_ahead.h"

#define IDLE (5 * OMQ_MS)  /* between looks for other matchers' news */
#define RECHECK OMQ_SECOND /* news is not reliable, so the stream is read this often anyway */
#define RETRY (200 * OMQ_MS)
#define MAX_READS 64               /* before our own appends get a turn */
#define MAX_REREADS 8              /* likewise */
#define MAX_REPORTED (4 * OMQ_MIB) /* the thread waits for the event loop beyond this */

struct report {
    enum { RETAINED, BATCH, READY, READABLE, FAILED } kind;
    uint64_t position;
    struct omq_nats_mark mark;
    bool after_loss;
    size_t len;
    uint8_t batch[];
};

/* A retained value that has not been stored. A newer one for the slot takes its place. */
struct unsaved {
    uint8_t key[2 * OMQ_ID_LEN]; /* the slot, then the space */
    uint64_t ticket;
    struct omq_stored_record record;
    UT_hash_handle hh;
    uint8_t event[];
};

struct store {
    /* The event loop's. */
    struct omq_store_listener listener;
    bool ready;
    uint64_t trimmed_at_start;
    bool after_loss; /* of the next record */
    struct omq_diag shown;

    /* The thread's. */
    struct omq_mirror mirror;
    struct omq_buf *sending;
    struct unsaved *saving;
    bool started, unread;
    omq_time checked_at;
    uint64_t trimmed;

    /* Shared, under the lock. */
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct omq_wakeup *wakeup;
    struct omq_deque batches, reports;
    size_t reported; /* the size of those reports */
    struct omq_read_ahead ahead;
    uint64_t gone;           /* the log is known to be trimmed through here */
    struct unsaved *unsaved; /* oldest first */
    uint64_t ticket;
    uint64_t trim, trim_ticket; /* the trim waits for the values through this ticket */
    bool closing, troubled;
    struct omq_diag trouble;
};

static void post(struct store *s, struct report head, struct omq_bytes batch) {
    struct report *report = omq_alloc(1, sizeof head + batch.len);
    *report = head;
    report->len = batch.len;
    if (batch.len > 0)
        memcpy(report->batch, batch.data, batch.len);
    pthread_mutex_lock(&s->lock);
    while (s->reported > MAX_REPORTED && !s->closing)
        pthread_cond_wait(&s->changed, &s->lock);
    s->reported += sizeof head + batch.len;
    omq_deque_push(&s->reports, report);
    pthread_mutex_unlock(&s->lock);
    omq_wakeup_signal(s->wakeup);
}

static void emit(void *ctx, bool retained, uint64_t position, struct omq_bytes batch) {
    struct store *s = ctx;
    bool after_loss = !retained && s->mirror.sequence - 1 < omq_nats_batch_unread(batch);
    post(s, (struct report){retained ? RETAINED : BATCH, position, s->mirror.mark, after_loss},
         batch);
}

static void free_batch(struct omq_buf *batch) {
    if (batch)
        omq_buf_free(batch);
    free(batch);
}

static enum omq_err read_news(struct store *s, struct omq_diag *diag) {
    enum omq_err err = OMQ_OK;
    bool recheck = omq_clock_monotonic() - s->checked_at >= RECHECK;
    s->unread |= omq_cluster_has_news(s->mirror.cluster) || recheck;
    if (recheck && !(err = omq_mirror_check(&s->mirror, diag)))
        s->checked_at = omq_clock_monotonic();
    for (int i = 0; s->unread && !err && i < MAX_READS; i++)
        err = omq_mirror_read(&s->mirror, diag);
    s->unread &= err != OMQ_ERR_NOT_FOUND;
    return err == OMQ_ERR_NOT_FOUND ? OMQ_OK : err;
}

/* Reads the next message of a run, and wants the rest. */
static enum omq_err reread_message(struct store *s, struct omq_wanted_run run,
                                   struct omq_diag *diag) {
    struct omq_buf batch = {0};
    uint64_t position = run.position;
    enum omq_err err = omq_mirror_reread(&s->mirror, &position, &batch, diag);
    pthread_mutex_lock(&s->lock);
    if (!err)
        err = omq_nats_batch_read(omq_buf_view(&batch), &position, omq_read_ahead_add, &s->ahead,
                                  diag);
    if (err == OMQ_ERR_NOT_FOUND)
        s->gone = OMQ_MAX(s->gone, position);
    else if (err)
        omq_read_ahead_want(&s->ahead, run);
    else if (position < s->mirror.position)
        omq_read_ahead_want(&s->ahead, (struct omq_wanted_run){position + 1, run.messages + 1,
                                                               run.bytes + batch.len});
    pthread_mutex_unlock(&s->lock);
    omq_buf_free(&batch);
    return err == OMQ_ERR_NOT_FOUND ? OMQ_OK : err;
}

static enum omq_err reread(struct store *s, struct omq_diag *diag) {
    struct omq_wanted_run run;
    enum omq_err err = OMQ_OK;
    bool awaited = false;
    for (int i = 0; !err && i < MAX_REREADS; i++) {
        pthread_mutex_lock(&s->lock);
        bool wanted = omq_read_ahead_next(&s->ahead, &run);
        pthread_mutex_unlock(&s->lock);
        if (!wanted)
            break;
        err = reread_message(s, run, diag);
        awaited |= !err && run.messages == 0;
    }
    if (awaited)
        post(s, (struct report){READABLE, .mark = s->mirror.mark}, OMQ_BYTES(NULL, 0));
    return err;
}

/* Does one of each kind of work, so that none starves. `trim` is 0 if it must wait. */
static enum omq_err step(struct store *s, uint64_t trim, struct omq_diag *diag) {
    enum omq_err err = s->started ? OMQ_OK : omq_mirror_start(&s->mirror, diag);
    if (!err && !s->started) {
        s->started = true;
        post(s, (struct report){READY, .mark = s->mirror.mark}, OMQ_BYTES(NULL, 0));
    }
    if (!err && s->sending &&
        !(err = omq_mirror_append(&s->mirror, omq_buf_view(s->sending), diag))) {
        free_batch(s->sending);
        s->sending = NULL;
        s->unread = true;
    }
    if (!err)
        err = read_news(s, diag);
    if (!err && s->saving &&
        !(err = omq_mirror_retain(&s->mirror, s->saving->key, &s->saving->record, diag))) {
        free(s->saving);
        s->saving = NULL;
    }
    if (!err && trim > s->trimmed && !(err = omq_mirror_trim(&s->mirror, trim, diag)))
        s->trimmed = trim;
    return err ? err : reread(s, diag);
}

static void wait_for_change(struct store *s, omq_time time) {
    omq_time until = omq_clock_monotonic() + time;
    struct timespec spec = {(time_t)(until / OMQ_SECOND), (long)(until % OMQ_SECOND)};
    pthread_cond_clockwait(&s->changed, &s->lock, CLOCK_MONOTONIC, &spec);
}

static bool has_writes(const struct store *s) {
    return s->sending || s->batches.len || s->saving || s->unsaved || s->trim > s->trimmed;
}

static void *work(void *ctx) {
    struct store *s = ctx;
    enum omq_err err = OMQ_OK;
    unsigned failures = 0; /* in a row; the first may only be a race with another matcher */
    pthread_mutex_lock(&s->lock);
    while (!s->closing || (has_writes(s) && failures < 2)) {
        struct omq_diag diag;
        if (!s->sending)
            s->sending = omq_deque_pop(&s->batches);
        if (!s->saving && (s->saving = s->unsaved))
            HASH_DEL(s->unsaved, s->saving);
        uint64_t trim = s->unsaved && s->unsaved->ticket <= s->trim_ticket ? 0 : s->trim;
        pthread_mutex_unlock(&s->lock);
        err = step(s, trim, &diag);
        pthread_mutex_lock(&s->lock);
        failures = err ? failures + 1 : 0;
        s->troubled = failures >= 2;
        if (err)
            s->trouble = diag;
        if (err && err != OMQ_ERR_IO)
            break;
        if (failures == 2)
            omq_log_diag(OMQ_LOG_WARN, &diag);
        bool idle = !s->unread && !has_writes(s) && s->ahead.wanted.len == 0 && !s->closing;
        if (failures >= 2 || (!err && idle))
            wait_for_change(s, err ? RETRY : IDLE);
    }
    pthread_mutex_unlock(&s->lock);
    if (err && err != OMQ_ERR_IO)
        post(s, (struct report){FAILED}, OMQ_BYTES(NULL, 0));
    return NULL;
}

/* The first message after the mark may start with records that have been trimmed. */
static void follow(void *ctx, const struct omq_stored_record *record) {
    struct store *s = ctx;
    struct omq_stored_record shown = *record;
    shown.after_loss = s->after_loss;
    s->after_loss = false;
    if (record->position > s->trimmed_at_start)
        s->listener.follow(s->listener.ctx, &shown);
}

static void pass_on(struct store *s, struct report *report) {
    struct omq_bytes batch = OMQ_BYTES(report->batch, report->len);
    enum omq_err err = OMQ_OK;
    s->trimmed_at_start = report->mark.trimmed;
    switch (report->kind) {
    case RETAINED:
        err = omq_nats_batch_read(batch, &report->position, s->listener.restore, s->listener.ctx,
                                  NULL);
        break;
    case BATCH:
        s->after_loss = report->after_loss;
        err = omq_nats_batch_read(batch, &report->position, follow, s, NULL);
        break;
    case READY:
        s->ready = true;
        s->listener.ready(s->listener.ctx, report->mark.log, report->mark.trimmed);
        break;
    case READABLE:
        s->listener.readable(s->listener.ctx);
        break;
    case FAILED:
        s->ready = false;
        s->listener.failed(s->listener.ctx, &s->trouble); /* the thread has ended */
    }
    OMQ_ASSERT(err == OMQ_OK); /* the mirror has read it once */
}

static void on_reported(void *ctx) {
    struct store *s = ctx;
    pthread_mutex_lock(&s->lock);
    struct omq_deque reports = s->reports;
    s->reports = (struct omq_deque){0};
    if (s->reported > MAX_REPORTED)
        pthread_cond_signal(&s->changed);
    s->reported = 0;
    pthread_mutex_unlock(&s->lock);
    for (size_t i = 0; i < reports.len; i++)
        pass_on(s, omq_deque_at(&reports, i));
    omq_deque_free_all(&reports);
    if (s->ready)
        s->listener.caught_up(s->listener.ctx);
}

static void unlock_and_wake(struct store *s) {
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
}

static void append(void *ctx, const struct omq_stored_record *record) {
    struct store *s = ctx;
    struct omq_stored_record next = *record;
    next.position = 0;
    pthread_mutex_lock(&s->lock);
    struct omq_buf *batch = omq_deque_at(&s->batches, s->batches.len - 1);
    if (!batch || batch->len >= OMQ_NATS_BATCH) {
        batch = omq_alloc(1, sizeof *batch);
        omq_deque_push(&s->batches, batch);
    }
    omq_nats_batch_add(batch, &next);
    unlock_and_wake(s);
}

static void retain(void *ctx, const uint8_t slot[static OMQ_ID_LEN],
                   const struct omq_stored_record *record) {
    struct store *s = ctx;
    struct unsaved *value = omq_alloc(1, sizeof *value + record->event.len), *old;
    memcpy(value->key, slot, OMQ_ID_LEN);
    memcpy(value->key + OMQ_ID_LEN, record->space, OMQ_ID_LEN);
    value->record = *record;
    if (record->event.len > 0)
        value->record.event.data = memcpy(value->event, record->event.data, record->event.len);
    pthread_mutex_lock(&s->lock);
    HASH_FIND(hh, s->unsaved, value->key, sizeof value->key, old);
    if (old && old->record.position >= record->position) {
        free(value);
    } else {
        if (old)
            HASH_DEL(s->unsaved, old);
        free(old);
        value->ticket = ++s->ticket;
        HASH_ADD(hh, s->unsaved, key, sizeof value->key, value);
    }
    unlock_and_wake(s);
}

static void trim(void *ctx, uint64_t through) {
    struct store *s = ctx;
    pthread_mutex_lock(&s->lock);
    s->trim = OMQ_MAX(s->trim, through);
    s->trim_ticket = s->ticket;
    unlock_and_wake(s);
}

static bool read_event(void *ctx, uint64_t position, struct omq_buf *event, uint64_t *gone) {
    struct store *s = ctx;
    pthread_mutex_lock(&s->lock);
    bool found = position > s->gone && omq_read_ahead_take(&s->ahead, position, event);
    *gone = OMQ_MAX(*gone, s->gone);
    if (!found && !s->troubled)
        pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->lock);
    return found;
}

static const struct omq_diag *trouble(void *ctx) {
    struct store *s = ctx;
    pthread_mutex_lock(&s->lock);
    bool troubled = s->troubled;
    s->shown = s->trouble;
    pthread_mutex_unlock(&s->lock);
    return troubled ? &s->shown : NULL;
}

static void release(struct store *s) {
    omq_mirror_free(&s->mirror);
    omq_wakeup_free(s->wakeup);
    free_batch(s->sending);
    while (s->batches.len > 0)
        free_batch(omq_deque_pop(&s->batches));
    for (free(s->saving); (s->saving = s->unsaved); free(s->saving))
        HASH_DEL(s->unsaved, s->saving);
    omq_read_ahead_free(&s->ahead);
    omq_deque_free(&s->batches);
    omq_deque_free_all(&s->reports);
    free(s);
}

static void close_store(void *ctx) {
    struct store *s = ctx;
    pthread_mutex_lock(&s->lock);
    s->closing = true;
    unlock_and_wake(s);
    pthread_join(s->thread, NULL);
    release(s);
}

enum omq_err omq_nats_store_open(struct omq_store_backend *out,
                                 const struct omq_store_options *options, struct omq_diag *diag) {
    struct omq_cluster *cluster;
    enum omq_err err = omq_cluster_new(&cluster, options->config, diag);
    if (err)
        return err;
    struct store *s = omq_alloc(1, sizeof *s);
    *s = (struct store){.listener = options->listener,
                        .mirror = {cluster, s, emit},
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .changed = PTHREAD_COND_INITIALIZER};
    err = omq_wakeup_new(&s->wakeup, options->base, on_reported, s, diag);
    if (!err)
        err = omq_thread_start(&s->thread, work, s, diag);
    if (err)
        release(s);
    else
        *out = (struct omq_store_backend){.store = {.ctx = s,
                                                    .append = append,
                                                    .retain = retain,
                                                    .trim = trim,
                                                    .read = read_event},
                                          .trouble = trouble,
                                          .close = close_store};
    return err;
}
