/* Our own events, from sealing until the network has them and their echoes have passed. */
#include <string.h>

#include "base/clock.h"
#include "proxy/broker/internal.h"
#include "space/seal.h"
#include "wire/event.h"

struct omq_outbox_record {
    uint8_t id[OMQ_ID_LEN];
    uint64_t serial, ticket, origin;
    struct omq_cursor by;
    uint8_t *submission; /* until the network takes it */
    size_t len;
    struct omq_parcel *retained; /* while it is in `by_topic` */
    bool contested;              /* another gateway's write to the topic came before its echo */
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
    omq_parcel_drop(b, record->retained);
    record->retained = NULL;
}

static void note_write(struct omq_broker *b, struct omq_outbox_record *record,
                       const struct omq_message *message) {
    forget_write(b, find_write(&b->outbox, message->topic));
    record->retained = omq_parcel_new(b, message);
    struct omq_bytes topic = record->retained->message.topic;
    HASH_ADD_KEYPTR(by_topic, b->outbox.by_topic, topic.data, topic.len, record);
}

static struct omq_outbox_record *add(struct omq_outbox *o, uint64_t serial,
                                     const uint8_t id[static OMQ_ID_LEN],
                                     struct omq_bytes submission) {
    struct omq_outbox_record *record = omq_alloc(1, sizeof *record);
    memcpy(record->id, id, OMQ_ID_LEN);
    record->serial = serial;
    record->submission = submission.len ? omq_dup(submission.data, submission.len) : NULL;
    record->len = submission.len;
    HASH_ADD(by_id, o->by_id, id, OMQ_ID_LEN, record);
    omq_deque_push(&o->records, record);
    o->last_serial = OMQ_MAX(o->last_serial, serial);
    o->bytes += sizeof *record + record->len;
    o->unsent_bytes += record->len;
    return record;
}

static void remove_first(struct omq_broker *b) {
    struct omq_outbox *o = &b->outbox;
    struct omq_outbox_record *record = omq_deque_pop(&o->records);
    forget_write(b, record);
    OMQ_ASSERT(o->by_id);
    HASH_DELETE(by_id, o->by_id, record);
    o->bytes -= sizeof *record;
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
    if (serial <= o->committed_serial) {
        add(o, serial, id, (struct omq_bytes){0})->by = o->by;
        o->taken = ++o->committed;
        return;
    }
    struct omq_outbox_record *record = add(o, serial, id, submission);
    struct omq_event event;
    struct omq_message message;
    if (omq_event_parse_submission(&event, submission) == OMQ_OK &&
        (event.flags & OMQ_EVENT_RETAIN) &&
        omq_space_open_submission(&message, &b->opened, b->space, submission) == OMQ_OK)
        note_write(b, record, &message);
}

bool omq_outbox_next(struct omq_broker *b, uint64_t *serial, struct omq_bytes *submission) {
    struct omq_outbox *o = &b->outbox;
    struct omq_outbox_record *record = omq_deque_at(&o->records, o->taken);
    /* Were it sent first, a crash would have its publisher send it again under another id. */
    if (!record || record->ticket > omq_writer_done(b->writer))
        return false;
    free(o->lent);
    o->lent = record->submission;
    record->submission = NULL;
    o->taken++;
    *serial = record->serial;
    *submission = OMQ_BYTES(o->lent, record->len);
    return true;
}

void omq_outbox_committed(struct omq_broker *b, uint64_t serial, struct omq_cursor by) {
    struct omq_outbox *o = &b->outbox;
    bool was_full = !omq_outbox_has_room(b);
    for (; o->committed < o->taken; o->committed++) {
        struct omq_outbox_record *record = omq_deque_at(&o->records, o->committed);
        if (record->serial > serial)
            break;
        record->by = o->by = by;
        o->committed_serial = record->serial;
        o->bytes -= record->len;
        o->unsent_bytes -= record->len;
    }
    if (was_full)
        omq_broker_review(b);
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
    if (!b->feeds)
        return false;
    /* In another log than the cursor's, it is ahead only if that log is the latest. */
    return by.log == b->cursor.log ? by.position > b->cursor.position : by.log == b->outbox.by.log;
}

void omq_outbox_release(struct omq_broker *b) {
    struct omq_outbox *o = &b->outbox;
    bool was_full = !omq_outbox_has_room(b);
    for (; o->committed > 0; o->committed--, o->taken--) {
        const struct omq_outbox_record *record = omq_deque_at(&o->records, 0);
        if (echo_may_come(b, record->by))
            break;
        o->released_serial = record->serial;
        omq_set_add(&b->recent, OMQ_ID_BYTES(record->id));
        omq_set_trim(&b->recent, OMQ_BROKER_RECENT);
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
    free(b->outbox.lent);
}
