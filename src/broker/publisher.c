/* Our own events, from sealing until they are confirmed and their echoes have passed. */
#include <string.h>

#include "broker/internal.h"
#include "event/event.h"
#include "space/seal.h"

#define MIN_STEP 2 /* seconds */

struct omq_outbox_record {
    struct omq_outbox_entry entry;
    uint8_t id[OMQ_ID_LEN];
    uint64_t ticket, origin;
    /* Of an event with an expiry, until it is first taken: the message, and when it was published
     * by a clock that never steps. */
    struct omq_shared_message *expiring;
    omq_time published;
    struct omq_shared_message *retained; /* while it is in `by_topic` */
    bool contested; /* another gateway's write to the topic came before its echo */
    UT_hash_handle by_id, by_topic;
};

static struct omq_outbox_record *find_write(const struct omq_publisher *o, struct omq_bytes topic) {
    struct omq_outbox_record *record;
    HASH_FIND(by_topic, o->by_topic, topic.data, topic.len, record);
    return record;
}

static void forget_write(struct omq_broker *b, struct omq_outbox_record *record) {
    if (!record || !record->retained)
        return;
    OMQ_ASSERT(b->publisher.by_topic);
    HASH_DELETE(by_topic, b->publisher.by_topic, record);
    omq_shared_message_drop(b, record->retained);
    record->retained = NULL;
}

static void note_write(struct omq_broker *b, struct omq_outbox_record *record,
                       const struct omq_message *message) {
    forget_write(b, find_write(&b->publisher, message->topic));
    record->retained = omq_shared_message_new(b, message);
    struct omq_bytes topic = record->retained->message.topic;
    HASH_ADD_KEYPTR(by_topic, b->publisher.by_topic, topic.data, topic.len, record);
}

static struct omq_outbox_record *add(struct omq_broker *b, uint64_t serial,
                                     const uint8_t id[static OMQ_ID_LEN],
                                     struct omq_bytes submission) {
    struct omq_outbox_record *record = omq_alloc(1, sizeof *record);
    memcpy(record->id, id, OMQ_ID_LEN);
    record->entry.serial = serial;
    omq_outbox_add(&b->outbox, &record->entry, submission);
    HASH_ADD(by_id, b->publisher.by_id, id, OMQ_ID_LEN, record);
    return record;
}

static void forget(struct omq_broker *b, struct omq_outbox_record *record) {
    forget_write(b, record);
    omq_shared_message_drop(b, record->expiring);
    OMQ_ASSERT(b->publisher.by_id);
    HASH_DELETE(by_id, b->publisher.by_id, record);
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
    size_t records = b->outbox.entries.len * sizeof(struct omq_outbox_record);
    return b->outbox.bytes + records < b->config.max_size && omq_broker_disk_keeps_up(b);
}

enum omq_err omq_outbox_publish(struct omq_broker *b, struct omq_message *message, uint64_t origin,
                                struct omq_diag *diag) {
    message->time = OMQ_UTC(b->host) / OMQ_SECOND;
    b->sealed.len = 0;
    enum omq_err err = omq_space_seal(&b->sealed, b->space, message, b->rng, diag);
    if (err)
        return err;
    struct omq_bytes submission = omq_buf_view(&b->sealed);
    struct omq_outbox_record *record = add(b, 0, message->id, submission);
    record->origin = origin;
    if (message->expires) {
        record->expiring = omq_shared_message_new(b, message);
        record->published = OMQ_ELAPSED(b->host);
    }
    record->ticket = OMQ_SAVE(b->host, "INSERT OR REPLACE INTO outbox VALUES (?, ?, ?)",
                              OMQ_DB_INT(record->entry.serial),
                              OMQ_DB_BLOB(OMQ_ID_BYTES(record->id)), OMQ_DB_BLOB(submission));
    if (record->ticket <= OMQ_DISK(b->host).done)
        omq_wake(b->outbox.network);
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
    struct omq_outbox_record *record = add(b, serial, id, submission);
    struct omq_event event;
    struct omq_message message;
    if (record->entry.progress != OMQ_RECEIPTED &&
        omq_event_parse_submission(&event, submission) == OMQ_OK &&
        (event.flags & OMQ_EVENT_RETAIN) &&
        omq_space_open_submission(&message, &b->opened, b->space, submission) == OMQ_OK)
        note_write(b, record, &message);
}

static uint64_t save_submission(struct omq_broker *b, const struct omq_outbox_record *record) {
    return OMQ_SAVE(b->host, "UPDATE outbox SET submission = ? WHERE serial = ?",
                    OMQ_DB_BLOB(record->entry.submission), OMQ_DB_INT(record->entry.serial));
}

/* Expiry counts from the event's time. If the clock has been corrected since, so is that time, or
 * the event would arrive expired. The new ticket keeps it here until the old one is off the disk.
 */
static void correct_time(struct omq_broker *b, struct omq_outbox_record *record) {
    struct omq_message message = record->expiring->message;
    uint64_t stamped = message.time;
    message.time = (OMQ_UTC(b->host) - (OMQ_ELAPSED(b->host) - record->published)) / OMQ_SECOND;
    b->sealed.len = 0;
    if (OMQ_MAX(message.time, stamped) - OMQ_MIN(message.time, stamped) >= MIN_STEP &&
        omq_space_seal_again(&b->sealed, b->space, record->entry.generation, &message, b->rng) ==
            OMQ_OK) {
        omq_outbox_replace(&b->outbox, &record->entry, omq_buf_view(&b->sealed));
        record->ticket = save_submission(b, record);
    }
    omq_shared_message_drop(b, record->expiring);
    record->expiring = NULL;
}

/* Were it sent first, a crash would have its publisher send it again under another id. */
bool omq_outbox_prepare(void *broker, struct omq_outbox_entry *entry) {
    struct omq_broker *b = broker;
    struct omq_outbox_record *record = (struct omq_outbox_record *)entry;
    if (record->expiring && record->ticket <= OMQ_DISK(b->host).done)
        correct_time(b, record);
    return record->ticket <= OMQ_DISK(b->host).done;
}

void omq_outbox_resealed(void *broker, struct omq_outbox_entry *entry) {
    struct omq_outbox_record *record = (struct omq_outbox_record *)entry;
    if (entry->submission.len > 0) {
        save_submission(broker, record);
        return;
    }
    OMQ_SAVE(((struct omq_broker *)broker)->host, "DELETE FROM outbox WHERE serial = ?",
             OMQ_DB_INT(entry->serial));
    forget_write(broker, record);
}

bool omq_outbox_observe(struct omq_broker *b, const struct omq_message *message,
                        struct omq_cursor at) {
    struct omq_publisher *o = &b->publisher;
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
    return by.log == b->cursor.log ? by.position > b->cursor.position
                                   : by.log && by.log == b->outbox.by.log;
}

void omq_outbox_release(struct omq_broker *b) {
    bool was_full = !omq_outbox_has_room(b);
    for (struct omq_outbox_entry *entry;
         (entry = omq_outbox_first_done(&b->outbox)) && !echo_may_come(b, entry->by);) {
        struct omq_outbox_record *record = (struct omq_outbox_record *)entry;
        b->publisher.released_serial = entry->serial;
        omq_state_note(b, OMQ_ID_BYTES(record->id));
        forget(b, record);
        omq_outbox_remove_first(&b->outbox);
    }
    if (was_full)
        omq_broker_review(b);
}

static void overlay_one(struct omq_subscription *sub, const struct omq_outbox_record *record) {
    if (record && record->entry.serial > sub->session->broker->outbox.committed_serial)
        omq_retained_give(sub, &record->retained->message);
}

void omq_outbox_overlay(struct omq_subscription *sub) {
    const struct omq_publisher *o = &sub->session->broker->publisher;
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
    while (b->publisher.by_id)
        forget(b, b->publisher.by_id);
    omq_outbox_clear(&b->outbox);
}
