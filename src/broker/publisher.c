#include "broker/publisher.h"

#include "space/seal.h"

#define MIN_STEP 2 /* seconds */

struct omq_own_event {
    struct omq_outbox_entry entry;
    uint8_t id[OMQ_ID_LEN];
    uint64_t ticket, origin;
    /* Of an event with an expiry, until it is first taken: the message, and when it was published
     * by a clock that never steps. */
    struct omq_shared_message *expiring;
    omq_time published;
    struct omq_shared_message *retained; /* while it is in `writes` */
    bool contested; /* another gateway's write to the topic came before its echo */
    UT_hash_handle by_id;
    struct omq_topic_leaf leaf;
};

static void note_found(void *found, void *record) {
    *(void **)found = record;
}

static struct omq_own_event *find_write(const struct omq_publisher *p, struct omq_bytes topic) {
    void *record = NULL;
    omq_topic_tree_match(&p->writes, topic, note_found, &record);
    return record;
}

static void forget_write(struct omq_publisher *p, struct omq_own_event *record) {
    if (!record || !record->retained)
        return;
    omq_topic_tree_remove(&p->writes, &record->leaf);
    omq_shared_message_drop(p->env, record->retained);
    record->retained = NULL;
}

static void note_write(struct omq_publisher *p, struct omq_own_event *record,
                       const struct omq_message *message) {
    forget_write(p, find_write(p, message->topic));
    record->retained = omq_shared_message_new(p->env, message);
    struct omq_bytes topic = record->retained->message.topic;
    record->leaf.value = record;
    omq_topic_tree_add(&p->writes, &record->leaf, topic);
}

static struct omq_own_event *add(struct omq_publisher *p, uint64_t serial,
                                 const uint8_t id[static OMQ_ID_LEN], struct omq_bytes submission) {
    struct omq_own_event *record = omq_alloc(1, sizeof *record);
    memcpy(record->id, id, OMQ_ID_LEN);
    record->entry.serial = serial;
    omq_outbox_add(&p->env->outbox, &record->entry, submission);
    HASH_ADD(by_id, p->by_id, id, OMQ_ID_LEN, record);
    return record;
}

static void forget(struct omq_publisher *p, struct omq_own_event *record) {
    forget_write(p, record);
    omq_shared_message_drop(p->env, record->expiring);
    OMQ_ASSERT(p->by_id);
    HASH_DELETE(by_id, p->by_id, record);
}

/* False for a repeat. Tree mode keeps more ids, since a rotation there repeats all that was
 * published in the last minute and a half. */
static bool note_id(struct omq_publisher *p, struct omq_bytes event_id) {
    bool fresh = omq_set_add(&p->recent, event_id);
    omq_set_trim(&p->recent, OMQ_BROKER_RECENT * (p->env->space->mode == OMQ_MODE_TREE ? 16 : 1));
    return fresh;
}

void omq_publisher_store_id(struct omq_publisher *p, struct omq_bytes event_id) {
    p->recent_rows++;
    OMQ_SAVE(p->env, "INSERT OR REPLACE INTO recent VALUES (?, ?)", OMQ_DB_INT(p->recent_rows),
             OMQ_DB_BLOB(event_id));
}

bool omq_publisher_has_room(const struct omq_publisher *p) {
    size_t records = p->env->outbox.entries.len * sizeof(struct omq_own_event);
    return p->env->outbox.bytes + records < p->env->config.max_size &&
           omq_env_disk_keeps_up(p->env);
}

enum omq_err omq_publisher_publish(struct omq_publisher *p, struct omq_message *message,
                                   struct omq_routing how, struct omq_diag *diag) {
    message->time = OMQ_UTC(p->env) / OMQ_SECOND;
    p->sealed.len = 0;
    enum omq_err err = omq_space_seal(&p->sealed, p->env->space, message, p->env->rng, diag);
    if (err)
        return err;
    struct omq_bytes submission = omq_buf_view(&p->sealed);
    struct omq_own_event *record = add(p, 0, message->id, submission);
    record->origin = how.origin;
    if (message->expires) {
        record->expiring = omq_shared_message_new(p->env, message);
        record->published = OMQ_ELAPSED(p->env);
    }
    record->ticket = OMQ_SAVE(p->env, "INSERT OR REPLACE INTO outbox VALUES (?, ?, ?)",
                              OMQ_DB_INT(record->entry.serial),
                              OMQ_DB_BLOB(OMQ_ID_BYTES(record->id)), OMQ_DB_BLOB(submission));
    if (record->ticket <= OMQ_DISK(p->env).done)
        omq_wake(p->env->outbox.network);
    if (message->retain) {
        note_write(p, record, message);
        omq_will_topic_written(p->will_topics, message);
    }
    p->env->status.published++;
    /* In tree mode, neighbours hand the last minute back after a restart, our own events too. */
    if (omq_route(p->router, message, how))
        omq_publisher_store_id(p, OMQ_ID_BYTES(record->id));
    return OMQ_OK;
}

void omq_publisher_restore(struct omq_publisher *p, uint64_t serial,
                           const uint8_t id[static OMQ_ID_LEN], struct omq_bytes submission) {
    struct omq_own_event *record = add(p, serial, id, submission);
    struct omq_event event;
    struct omq_message message;
    if (record->entry.progress != OMQ_RECEIPTED &&
        omq_event_parse_submission(&event, submission) == OMQ_OK &&
        (event.flags & OMQ_EVENT_RETAIN) &&
        omq_space_open_submission(&message, &p->env->opened, p->env->space, submission) == OMQ_OK)
        note_write(p, record, &message);
}

static uint64_t save_submission(struct omq_publisher *p, const struct omq_own_event *record) {
    return OMQ_SAVE(p->env, "UPDATE outbox SET submission = ? WHERE serial = ?",
                    OMQ_DB_BLOB(record->entry.submission), OMQ_DB_INT(record->entry.serial));
}

/* Expiry counts from the event's time. If the clock has been corrected since it was published, that
 * time is corrected too, or the event might arrive expired. The new ticket keeps the event from
 * leaving until the old submission is off the disk. */
static void correct_time(struct omq_publisher *p, struct omq_own_event *record) {
    struct omq_message message = record->expiring->message;
    uint64_t stamped = message.time;
    message.time = (OMQ_UTC(p->env) - (OMQ_ELAPSED(p->env) - record->published)) / OMQ_SECOND;
    p->sealed.len = 0;
    if (OMQ_MAX(message.time, stamped) - OMQ_MIN(message.time, stamped) >= MIN_STEP &&
        omq_space_seal_again(&p->sealed, p->env->space, record->entry.generation, &message,
                             p->env->rng) == OMQ_OK) {
        omq_outbox_replace(&p->env->outbox, &record->entry, omq_buf_view(&p->sealed));
        record->ticket = save_submission(p, record);
    }
    omq_shared_message_drop(p->env, record->expiring);
    record->expiring = NULL;
}

/* An event leaves only once it is on disk. Otherwise a crash would lose our record of it, and its
 * app would publish it again under another id. */
bool omq_publisher_prepare(struct omq_publisher *p, struct omq_outbox_entry *entry) {
    struct omq_own_event *record = (struct omq_own_event *)entry;
    if (record->expiring && record->ticket <= OMQ_DISK(p->env).done)
        correct_time(p, record);
    return record->ticket <= OMQ_DISK(p->env).done;
}

void omq_publisher_resealed(struct omq_publisher *p, struct omq_outbox_entry *entry) {
    struct omq_own_event *record = (struct omq_own_event *)entry;
    if (entry->submission.len > 0) {
        save_submission(p, record);
        return;
    }
    OMQ_SAVE(p->env, "DELETE FROM outbox WHERE serial = ?", OMQ_DB_INT(entry->serial));
    forget_write(p, record);
}

bool omq_publisher_observe(struct omq_publisher *p, const struct omq_message *message,
                           struct omq_cursor at) {
    struct omq_own_event *record;
    HASH_FIND(by_id, p->by_id, message->id, OMQ_ID_LEN, record);
    if (!record) {
        struct omq_own_event *ours = message->retain ? find_write(p, message->topic) : NULL;
        if (ours)
            ours->contested = true;
        return !note_id(p, OMQ_ID_BYTES(message->id));
    }
    /* Our apps had our write and then the other, but the log says that ours is the later. */
    if (record->retained && record->contested)
        omq_route(p->router, message, (struct omq_routing){record->origin, at, .correction = true});
    forget_write(p, record);
    return true;
}

static bool echo_may_come(const struct omq_publisher *p, struct omq_cursor by) {
    /* A receipt from another log than the cursor's is ahead only if that log is the latest. */
    return by.log == p->env->cursor.log ? by.position > p->env->cursor.position
                                        : by.log && by.log == p->env->outbox.by.log;
}

void omq_publisher_release(struct omq_publisher *p) {
    for (struct omq_outbox_entry *entry;
         (entry = omq_outbox_first_done(&p->env->outbox)) && !echo_may_come(p, entry->by);) {
        struct omq_own_event *record = (struct omq_own_event *)entry;
        p->released_serial = entry->serial;
        note_id(p, OMQ_ID_BYTES(record->id));
        forget(p, record);
        omq_outbox_remove_first(&p->env->outbox);
    }
}

static void answer_one(void *ctx, void *value) {
    struct omq_lookup *lookup = ctx;
    const struct omq_own_event *record = value;
    if (record->entry.serial > lookup->all->env->outbox.committed_serial)
        omq_lookup_answer(lookup, 0, &record->retained->message);
}

void omq_publisher_answer(const struct omq_publisher *p, struct omq_lookup *lookup) {
    omq_topic_tree_select(&p->writes, omq_selector_filter(lookup->selector), answer_one, lookup);
}

void omq_publisher_free(struct omq_publisher *p) {
    while (p->by_id)
        forget(p, p->by_id);
    omq_outbox_clear(&p->env->outbox);
    omq_set_trim(&p->recent, 0);
    omq_buf_free(&p->sealed);
}
