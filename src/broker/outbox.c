/* Our own events, from sealing until they are confirmed and their echoes have passed. */
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "broker/internal.h"
#include "event/event.h"
#include "space/seal.h"

/* What one call of omq_outbox_reseal does, so that apps are served meanwhile. */
#define RESEAL_EVENTS 64
#define RESEAL_BYTES (4 * OMQ_MIB)
#define MIN_STEP 2 /* seconds */

struct omq_outbox_record {
    uint8_t id[OMQ_ID_LEN];
    uint64_t serial, ticket, origin;
    struct omq_cursor by;
    uint8_t *submission; /* NULL if it may no longer be sent */
    size_t len;
    uint32_t generation;
    enum omq_progress progress;
    /* Of an event with an expiry, until it is first taken: the message, and when it was published
     * by a clock that never steps. */
    struct omq_shared_message *expiring;
    omq_time published;
    struct omq_shared_message *retained; /* while it is in `by_topic` */
    bool contested; /* another gateway's write to the topic came before its echo */
    UT_hash_handle by_id, by_topic;
};

static struct omq_outbox_record *find_write(const struct omq_outbox *o, struct omq_bytes topic) {
    struct omq_outbox_record *record;
    HASH_FIND(by_topic, o->by_topic, topic.data, topic.len, record);
    return record;
}

static void forget_write(struct omq_broker *b, struct omq_outbox_record *record) {
    if (!record || !record->retained)
        return;
    OMQ_ASSERT(b->outbox.by_topic);
    HASH_DELETE(by_topic, b->outbox.by_topic, record);
    omq_shared_message_drop(b, record->retained);
    record->retained = NULL;
}

static void note_write(struct omq_broker *b, struct omq_outbox_record *record,
                       const struct omq_message *message) {
    forget_write(b, find_write(&b->outbox, message->topic));
    record->retained = omq_shared_message_new(b, message);
    struct omq_bytes topic = record->retained->message.topic;
    HASH_ADD_KEYPTR(by_topic, b->outbox.by_topic, topic.data, topic.len, record);
}

static void count_unsent(struct omq_outbox *o, const struct omq_outbox_record *record,
                         bool unsent) {
    size_t sign = unsent ? 1 : SIZE_MAX;
    o->unsent_bytes += sign * record->len;
    o->unsent_events += sign * (record->len > 0);
}

static void set_submission(struct omq_outbox *o, struct omq_outbox_record *record,
                           struct omq_bytes submission) {
    struct omq_event event;
    o->bytes += submission.len - record->len;
    free(record->submission);
    record->submission = submission.len ? omq_dup(submission.data, submission.len) : NULL;
    record->len = submission.len;
    bool parsed = omq_event_parse_submission(&event, submission) == OMQ_OK;
    record->generation = parsed ? event.generation : UINT32_MAX;
}

/* Of a record that counts as unsent. */
static void replace_submission(struct omq_outbox *o, struct omq_outbox_record *record,
                               struct omq_bytes submission) {
    count_unsent(o, record, false);
    set_submission(o, record, submission);
    count_unsent(o, record, true);
}

static struct omq_outbox_record *add(struct omq_outbox *o, uint64_t serial,
                                     const uint8_t id[static OMQ_ID_LEN],
                                     struct omq_bytes submission) {
    struct omq_outbox_record *record = omq_alloc(1, sizeof *record);
    memcpy(record->id, id, OMQ_ID_LEN);
    record->serial = serial;
    set_submission(o, record, submission);
    count_unsent(o, record, true);
    HASH_ADD(by_id, o->by_id, id, OMQ_ID_LEN, record);
    omq_deque_push(&o->records, record);
    o->last_serial = OMQ_MAX(o->last_serial, serial);
    o->bytes += sizeof *record;
    return record;
}

static void remove_first(struct omq_broker *b) {
    struct omq_outbox *o = &b->outbox;
    struct omq_outbox_record *record = omq_deque_pop(&o->records);
    forget_write(b, record);
    omq_shared_message_drop(b, record->expiring);
    OMQ_ASSERT(o->by_id);
    HASH_DELETE(by_id, o->by_id, record);
    o->bytes -= sizeof *record + record->len;
    o->resealed -= o->resealed > 0;
    free(record->submission);
    free(record);
}

enum omq_err omq_outbox_check(const struct omq_broker *b, const struct omq_message *message,
                              struct omq_diag *diag) {
    if (message->payload.len > omq_broker_max_event(b))
        return OMQ_FAIL(diag, OMQ_ERR_LIMIT, "split it into smaller events",
                        "the event has %zu bytes, and the network takes at most %zu",
                        message->payload.len, omq_broker_max_event(b));
    if (omq_route_is_reserved(message->topic))
        return OMQ_FAIL(diag, OMQ_ERR_DENIED, "choose another topic",
                        "topics under $SYS/onionmq/ are the gateway's own");
    return OMQ_OK;
}

bool omq_outbox_has_room(const struct omq_broker *b) {
    return b->outbox.bytes < b->config.max_size && omq_broker_disk_keeps_up(b);
}

enum omq_err omq_outbox_publish(struct omq_broker *b, struct omq_message *message, uint64_t origin,
                                struct omq_diag *diag) {
    struct omq_outbox *o = &b->outbox;
    message->time = omq_clock_utc() / OMQ_SECOND;
    b->sealed.len = 0;
    enum omq_err err = omq_space_seal(&b->sealed, b->space, message, b->rng, diag);
    if (err)
        return err;
    struct omq_bytes submission = omq_buf_view(&b->sealed);
    struct omq_outbox_record *record = add(o, o->last_serial + 1, message->id, submission);
    record->origin = origin;
    if (message->expires) {
        record->expiring = omq_shared_message_new(b, message);
        record->published = omq_clock_elapsed();
    }
    record->ticket =
        OMQ_SAVE(b, "INSERT OR REPLACE INTO outbox VALUES (?, ?, ?)", OMQ_DB_INT(record->serial),
                 OMQ_DB_BLOB(OMQ_ID_BYTES(record->id)), OMQ_DB_BLOB(submission));
    if (message->retain)
        note_write(b, record, message);
    b->status.published++;
    /* In tree mode, neighbours hand the last minute back after a restart, our own events too. */
    if (omq_route(b, message, (struct omq_routing){.origin = origin}))
        omq_state_remember(b, OMQ_ID_BYTES(record->id));
    return OMQ_OK;
}

void omq_outbox_restore(struct omq_broker *b, uint64_t serial, const uint8_t id[static OMQ_ID_LEN],
                        struct omq_bytes submission) {
    struct omq_outbox *o = &b->outbox;
    struct omq_outbox_record *record = add(o, serial, id, submission);
    record->progress = OMQ_TAKEN;
    if (serial <= o->committed_serial) {
        record->by = o->by;
        record->progress = OMQ_RECEIPTED;
        count_unsent(o, record, false);
        o->taken = ++o->committed;
        return;
    }
    struct omq_event event;
    struct omq_message message;
    if (omq_event_parse_submission(&event, submission) == OMQ_OK &&
        (event.flags & OMQ_EVENT_RETAIN) &&
        omq_space_open_submission(&message, &b->opened, b->space, submission) == OMQ_OK)
        note_write(b, record, &message);
}

/* A record that may no longer be sent counts as committed once all before it are. */
static void commit_through(struct omq_outbox *o, uint64_t serial, struct omq_cursor by) {
    for (struct omq_outbox_record *record; (record = omq_deque_at(&o->records, o->committed));
         o->committed++) {
        if (record->len > 0 && (o->committed >= o->taken || record->serial > serial))
            break;
        record->by = by;
        record->progress = OMQ_RECEIPTED;
        if (record->len > 0)
            o->by = by;
        o->committed_serial = record->serial;
        count_unsent(o, record, false);
    }
    o->taken = OMQ_MAX(o->taken, o->committed);
}

static uint64_t save_submission(struct omq_broker *b, const struct omq_outbox_record *record) {
    return OMQ_SAVE(b, "UPDATE outbox SET submission = ? WHERE serial = ?",
                    OMQ_DB_BLOB(OMQ_BYTES(record->submission, record->len)),
                    OMQ_DB_INT(record->serial));
}

/* Expiry counts from the event's time. If the clock has been corrected since, so is that time, or
 * the event would arrive expired. The new ticket keeps it here until the old one is off the disk.
 */
static void correct_time(struct omq_broker *b, struct omq_outbox_record *record) {
    struct omq_outbox *o = &b->outbox;
    struct omq_message message = record->expiring->message;
    uint64_t stamped = message.time;
    message.time = (omq_clock_utc() - (omq_clock_elapsed() - record->published)) / OMQ_SECOND;
    b->sealed.len = 0;
    if (OMQ_MAX(message.time, stamped) - OMQ_MIN(message.time, stamped) >= MIN_STEP &&
        omq_space_seal_again(&b->sealed, b->space, record->generation, &message, b->rng) ==
            OMQ_OK) {
        replace_submission(o, record, omq_buf_view(&b->sealed));
        record->ticket = save_submission(b, record);
    }
    omq_shared_message_drop(b, record->expiring);
    record->expiring = NULL;
}

bool omq_outbox_next(struct omq_broker *b, uint64_t *serial, struct omq_bytes *submission) {
    struct omq_outbox *o = &b->outbox;
    struct omq_outbox_record *record;
    while ((record = omq_deque_at(&o->records, o->taken)) && record->len == 0)
        o->taken++;
    if (record && record->expiring && record->ticket <= omq_writer_done(b->writer))
        correct_time(b, record);
    /* Were it sent first, a crash would have its publisher send it again under another id. */
    if (!record || record->ticket > omq_writer_done(b->writer))
        return false;
    record->progress = OMQ_TAKEN;
    o->taken++;
    *serial = record->serial;
    *submission = OMQ_BYTES(record->submission, record->len);
    return true;
}

void omq_outbox_committed(struct omq_broker *b, uint64_t serial, struct omq_cursor by) {
    commit_through(&b->outbox, serial, by);
}

/* Forgets that the network has, or has taken, the records from this index on. */
static void send_again(struct omq_broker *b, size_t index) {
    struct omq_outbox *o = &b->outbox;
    o->taken = OMQ_MIN(o->taken, index);
    if (o->committed <= index)
        return;
    while (o->committed > index) {
        const struct omq_outbox_record *record = omq_deque_at(&o->records, --o->committed);
        count_unsent(o, record, true);
        o->committed_serial = record->serial - 1;
    }
    omq_state_save(b);
}

void omq_outbox_resend(struct omq_broker *b) {
    struct omq_outbox *o = &b->outbox;
    o->confirmed = o->confirms ? o->confirmed : 0;
    send_again(b, o->confirmed);
    commit_through(o, 0, b->cursor);
}

static bool reseal_record(struct omq_broker *b, struct omq_outbox_record *record,
                          const struct omq_resealer *resealer) {
    struct omq_outbox *o = &b->outbox;
    b->sealed.len = 0;
    bool allowed = resealer->reseal(resealer->ctx, &b->sealed,
                                    OMQ_BYTES(record->submission, record->len), record->progress);
    replace_submission(o, record, allowed ? omq_buf_view(&b->sealed) : (struct omq_bytes){0});
    record->progress = OMQ_NOT_TAKEN;
    if (allowed) {
        save_submission(b, record);
    } else {
        OMQ_SAVE(b, "DELETE FROM outbox WHERE serial = ?", OMQ_DB_INT(record->serial));
        forget_write(b, record);
    }
    return allowed;
}

bool omq_outbox_reseal(struct omq_broker *b, const struct omq_resealer *resealer) {
    struct omq_outbox *o = &b->outbox;
    size_t events = 0, bytes = 0, dropped = 0;
    if (o->generation != resealer->generation || o->resealed < o->confirmed)
        o->resealed = o->confirmed;
    o->generation = resealer->generation;
    for (; o->resealed < o->records.len && events < RESEAL_EVENTS && bytes < RESEAL_BYTES;
         o->resealed++) {
        struct omq_outbox_record *record = omq_deque_at(&o->records, o->resealed);
        if (record->generation >= o->generation)
            continue;
        send_again(b, o->resealed);
        events++;
        bytes += record->len;
        dropped += !reseal_record(b, record, resealer);
    }
    if (dropped > 0) {
        omq_log(OMQ_LOG_WARN, "space %s: dropped %zu unsent events that its grant no longer allows",
                b->name, dropped);
        commit_through(o, 0, b->cursor);
    }
    return o->resealed == o->records.len;
}

bool omq_outbox_confirm(struct omq_broker *b, uint64_t serial, struct omq_cursor reached) {
    struct omq_outbox *o = &b->outbox;
    for (; o->confirmed < o->committed && reached.log != 0; o->confirmed++) {
        const struct omq_outbox_record *record = omq_deque_at(&o->records, o->confirmed);
        if (record->len > 0 && record->by.log != reached.log) {
            send_again(b, o->confirmed);
            return true;
        }
        if (record->serial > serial || (record->len > 0 && record->by.position > reached.position))
            break;
    }
    return false;
}

uint64_t omq_outbox_unconfirmed(const struct omq_broker *b) {
    return b->outbox.confirmed < b->outbox.committed ? b->outbox.committed_serial : 0;
}

bool omq_outbox_observe(struct omq_broker *b, const struct omq_message *message,
                        struct omq_cursor at) {
    struct omq_outbox *o = &b->outbox;
    struct omq_outbox_record *record;
    HASH_FIND(by_id, o->by_id, message->id, OMQ_ID_LEN, record);
    if (!record) {
        struct omq_outbox_record *ours = message->retain ? find_write(o, message->topic) : NULL;
        if (ours)
            ours->contested = true;
        return false;
    }
    /* Our apps had our write and then the other, but the log says that ours is the later. */
    if (record->retained && record->contested)
        omq_route(b, message, (struct omq_routing){record->origin, at, .correction = true});
    forget_write(b, record);
    return true;
}

static bool echo_may_come(const struct omq_broker *b, struct omq_cursor by) {
    /* In another log than the cursor's, it is ahead only if that log is the latest. */
    return by.log == b->cursor.log ? by.position > b->cursor.position : by.log == b->outbox.by.log;
}

void omq_outbox_release(struct omq_broker *b) {
    struct omq_outbox *o = &b->outbox;
    bool was_full = !omq_outbox_has_room(b);
    if (!o->confirms)
        o->confirmed = o->committed;
    for (; o->confirmed > 0; o->confirmed--, o->committed--, o->taken--) {
        const struct omq_outbox_record *record = omq_deque_at(&o->records, 0);
        if (echo_may_come(b, record->by))
            break;
        o->released_serial = record->serial;
        omq_state_note(b, OMQ_ID_BYTES(record->id));
        remove_first(b);
    }
    if (was_full)
        omq_broker_review(b);
}

static void overlay_one(struct omq_subscription *sub, const struct omq_outbox_record *record) {
    if (record && record->serial > sub->session->broker->outbox.committed_serial)
        omq_retained_give(sub, &record->retained->message);
}

void omq_outbox_overlay(struct omq_subscription *sub) {
    const struct omq_outbox *o = &sub->session->broker->outbox;
    struct omq_bytes filter = omq_selector_filter(sub->selector);
    if (!memchr(filter.data, '+', filter.len) && !memchr(filter.data, '#', filter.len)) {
        overlay_one(sub, find_write(o, filter));
        return;
    }
    for (const struct omq_outbox_record *record = o->by_topic; record;
         record = record->by_topic.next)
        overlay_one(sub, record);
}

void omq_outbox_free(struct omq_broker *b) {
    while (b->outbox.records.len > 0)
        remove_first(b);
    omq_deque_free(&b->outbox.records);
}
