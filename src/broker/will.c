/* Wills. They are stored, so that those of a gateway that was killed go out when it is back. */
#include "broker/internal.h"

#define RETRY_DELAY OMQ_SECOND
/* A retained will is late once its app has been silent for this long. */
#define PROMPTLY OMQ_SECOND
/* After a start, our own apps wait this long for the network to say whether a will still holds. */
#define CONNECT_ALLOWANCE (30 * OMQ_SECOND)
#define HEARTBEAT OMQ_SECOND
/* In tree mode, neighbours take this long to bring a gateway that was away up to date. */
#define SYNC_ALLOWANCE (3 * OMQ_SECOND)
#define MAX_BYTES (64 * OMQ_MIB)

static void on_timer(void *ctx) {
    omq_will_execute(ctx);
}

/* True just after the process was stopped or the machine slept: what apps seem to do then, they did
 * at some time during that. */
static bool has_just_resumed(struct omq_broker *b) {
    omq_time now = OMQ_ELAPSED(b->host);
    if (now - b->beat_at > 2 * HEARTBEAT)
        b->resumed_at = b->away_at = now;
    b->beat_at = now;
    return b->resumed_at && now - b->resumed_at < PROMPTLY;
}

/* If the process is killed, its apps were alive until about here. */
static void save_head(struct omq_broker *b) {
    struct omq_cursor head = omq_broker_head(b);
    if (head.log == b->beat_head.log && head.position == b->beat_head.position)
        return;
    b->beat_head = head;
    OMQ_SAVE(b->host, "UPDATE state SET head_log = ?, head_position = ?", OMQ_DB_INT(head.log),
             OMQ_DB_INT(head.position));
}

static void on_heartbeat(void *ctx) {
    struct omq_broker *b = ctx;
    if (!has_just_resumed(b) && !omq_broker_is_ready(b))
        b->away_at = b->beat_at;
    if (!OMQ_DISK(b->host).trouble)
        save_head(b);
    if (b->will_topics)
        omq_deadline_set(&b->deadlines, &b->heartbeat, HEARTBEAT);
}

static void start_heartbeat(struct omq_broker *b) {
    if (b->heartbeat.pending)
        return;
    b->beat_at = OMQ_ELAPSED(b->host);
    b->heartbeat = (struct omq_deadline){.expire = on_heartbeat, .ctx = b};
    omq_deadline_set(&b->deadlines, &b->heartbeat, HEARTBEAT);
}

static struct omq_will *make(struct omq_broker *b, struct omq_session *s, uint64_t row,
                             const struct omq_message *message, uint32_t delay) {
    struct omq_will *will = omq_alloc(1, sizeof *will);
    *will = (struct omq_will){b, s, row, s ? s->id : 0, delay, omq_shared_message_new(b, message)};
    will->timer = (struct omq_deadline){.expire = on_timer, .ctx = will};
    if (message->retain)
        will->topic = omq_will_topic_hold(b, message->topic);
    if (will->topic)
        start_heartbeat(b);
    DL_APPEND(b->wills, will);
    b->will_count++;
    b->will_bytes += will->shared->len;
    if (s)
        s->will = will;
    return will;
}

bool omq_will_fits(struct omq_broker *b, const struct omq_message *message,
                   const struct omq_will *replaced) {
    b->scratch.len = 0;
    omq_message_write(&b->scratch, message);
    size_t others = b->will_bytes - (replaced ? replaced->shared->len : 0);
    return b->will_count - (replaced != NULL) < OMQ_BROKER_MAX_SESSIONS &&
           others + b->scratch.len <= MAX_BYTES;
}

void omq_will_make(struct omq_session *s, const struct omq_message *message, uint32_t delay) {
    struct omq_broker *b = s->broker;
    const struct omq_will *will = make(b, s, ++b->last_id, message, delay);
    OMQ_SAVE(b->host, "INSERT OR REPLACE INTO wills VALUES (?, ?, ?, 0, ?, 0, 0)",
             OMQ_DB_INT(will->row), OMQ_DB_INT(s->id), OMQ_DB_INT(delay),
             OMQ_DB_BLOB(OMQ_BYTES(will->shared->bytes, will->shared->len)));
    if (will->topic)
        save_head(b);
    omq_session_heard(s);
}

void omq_session_heard(struct omq_session *s) {
    struct omq_will *will = s->will;
    if (!will || !will->topic || (has_just_resumed(s->broker) && will->heard_at))
        return;
    will->seen = omq_broker_head(s->broker);
    will->heard_at = OMQ_ELAPSED(s->broker->host);
    omq_will_topic_look(will->topic);
}

static void save_seen(const struct omq_will *will) {
    if (will->topic)
        OMQ_SAVE(
            will->broker->host, "UPDATE wills SET seen_log = ?, seen_position = ? WHERE id = ?",
            OMQ_DB_INT(will->seen.log), OMQ_DB_INT(will->seen.position), OMQ_DB_INT(will->row));
}

static void schedule(struct omq_will *will) {
    omq_time delay = will->delay * OMQ_SECOND;
    OMQ_SAVE(will->broker->host, "UPDATE wills SET due = ? WHERE id = ?",
             OMQ_DB_INT(omq_broker_uptime(will->broker) + delay), OMQ_DB_INT(will->row));
    save_seen(will);
    omq_deadline_set(&will->broker->deadlines, &will->timer, delay);
}

void omq_will_restore(struct omq_broker *b, struct omq_session *s, uint64_t row,
                      const struct omq_message *message, uint32_t delay, omq_time due,
                      struct omq_cursor seen) {
    struct omq_will *will = make(b, s, row, message, delay);
    will->seen = seen.log ? seen : b->beat_head;
    save_seen(will);
    if (s && due == 0)
        schedule(will);
    else
        omq_deadline_set(
            &will->broker->deadlines, &will->timer,
            omq_time_min(omq_time_since(due, omq_broker_uptime(b)), delay * OMQ_SECOND));
}

void omq_will_arm(struct omq_will *will) {
    if (will->delay == 0)
        omq_will_execute(will);
    else
        schedule(will);
}

static void part(struct omq_will *will) {
    if (will->session)
        will->session->will = NULL;
    will->session = NULL;
}

static void try_later(struct omq_will *will) {
    if (will->session) {
        OMQ_SAVE(will->broker->host, "UPDATE wills SET session = 0, due = 0 WHERE id = ?",
                 OMQ_DB_INT(will->row));
        save_seen(will);
    }
    part(will);
    omq_deadline_set(&will->broker->deadlines, &will->timer, RETRY_DELAY);
}

static void publish(struct omq_will *will) {
    struct omq_broker *b = will->broker;
    struct omq_message message = will->shared->message;
    b->republishing = will->shown;
    enum omq_err err = omq_outbox_publish(b, &message, will->origin, NULL);
    b->republishing = false;
    if (err)
        b->host.log(OMQ_LOG_WARN, "space %s: an app's will was not published: %s", b->name,
                    omq_err_name(err));
    omq_will_free(will, true);
}

static bool is_late(const struct omq_will *will) {
    return will->topic && !will->cleared &&
           (will->waiting || !will->heard_at ||
            OMQ_ELAPSED(will->broker->host) - will->heard_at > PROMPTLY ||
            !omq_broker_is_ready(will->broker));
}

/* As any other event, it reaches our own apps while the network is away. */
static void show_if_offline(struct omq_will *will) {
    struct omq_broker *b = will->broker;
    if (will->shown || omq_broker_is_ready(b) ||
        (!will->heard_at && OMQ_ELAPSED(b->host) - b->opened_at < CONNECT_ALLOWANCE))
        return;
    struct omq_message message = will->shared->message;
    omq_rng_fill(b->rng, message.id, sizeof message.id);
    message.time = OMQ_UTC(b->host) / OMQ_SECOND;
    will->shown = true;
    omq_route(b, &message, (struct omq_routing){.origin = will->origin, .unlogged = true});
}

/* Tree mode answers at once, from what this gateway holds. */
static bool can_check(const struct omq_broker *b) {
    return b->space->mode != OMQ_MODE_TREE ||
           (omq_broker_is_ready(b) &&
            OMQ_ELAPSED(b->host) - OMQ_MAX(b->away_at, b->opened_at) > SYNC_ALLOWANCE);
}

static void stop_waiting(struct omq_will *will) {
    if (will->waiting)
        DL_DELETE2(will->topic->late, will, late_prev, late_next);
    will->waiting = false;
}

void omq_will_execute(struct omq_will *will) {
    bool room = omq_outbox_has_room(will->broker);
    if (room && !is_late(will)) {
        publish(will);
        return;
    }
    try_later(will);
    will->cleared = false;
    if (!room)
        return;
    show_if_offline(will);
    if (!will->waiting)
        DL_APPEND2(will->topic->late, will, late_prev, late_next);
    will->waiting = true;
    if (can_check(will->broker))
        omq_will_topic_check(will->topic);
}

void omq_will_make_way(struct omq_broker *b, struct omq_bytes topic) {
    for (const struct omq_will_topic *t; (t = omq_will_topic_find(b, topic)) && t->late;)
        publish(t->late);
}

void omq_will_decide(struct omq_will *will, const struct omq_message *newer) {
    struct omq_broker *b = will->broker;
    stop_waiting(will);
    if (!newer) {
        will->cleared = true;
        omq_will_execute(will);
        return;
    }
    b->host.log(OMQ_LOG_INFO,
                "space %s: a late will was dropped, since its topic has a newer value", b->name);
    if (will->shown)
        omq_route(b, newer, (struct omq_routing){.unlogged = true, .correction = true});
    omq_will_free(will, true);
}

static void shelve(struct omq_will *will) {
    if (will->broker->started && will->session && will->session->connected)
        will->seen = omq_broker_head(will->broker);
    save_seen(will);
}

void omq_will_free(struct omq_will *will, bool ended) {
    struct omq_broker *b = will->broker;
    if (ended)
        OMQ_SAVE(b->host, "DELETE FROM wills WHERE id = ?", OMQ_DB_INT(will->row));
    else
        shelve(will);
    part(will);
    stop_waiting(will);
    omq_will_topic_drop(will->topic, ended);
    DL_DELETE(b->wills, will);
    b->will_count--;
    b->will_bytes -= will->shared->len;
    omq_shared_message_drop(b, will->shared);
    omq_deadline_cancel(&b->deadlines, &will->timer);
    free(will);
}
