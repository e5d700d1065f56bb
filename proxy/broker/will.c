/* Wills. They are stored, so that those of a gateway that was killed go out when it is back. */
#include <event2/event.h>

#include "base/clock.h"
#include "base/log.h"
#include "proxy/broker/internal.h"

#define RETRY_DELAY OMQ_SECOND
#define MAX_BYTES (64 * OMQ_MIB)

struct omq_will {
    struct omq_broker *broker;
    struct omq_session *session; /* NULL once nothing can cancel it */
    uint64_t row, origin;
    uint32_t delay;
    struct omq_parcel *parcel;
    struct event *timer;
    struct omq_will *prev, *next;
};

static void on_timer(evutil_socket_t fd, short what, void *ctx) {
    (void)fd, (void)what;
    omq_will_execute(ctx);
}

static struct omq_will *make(struct omq_broker *b, struct omq_session *s, uint64_t row,
                             const struct omq_message *message, uint32_t delay) {
    struct omq_will *will = omq_alloc(1, sizeof *will);
    *will = (struct omq_will){b, s, row, s ? s->id : 0, delay, omq_parcel_new(b, message)};
    will->timer = evtimer_new(b->base, on_timer, will);
    OMQ_ASSERT(will->timer);
    DL_APPEND(b->wills, will);
    b->will_count++;
    b->will_bytes += will->parcel->len;
    if (s)
        s->will = will;
    return will;
}

bool omq_will_fits(struct omq_broker *b, const struct omq_message *message,
                   const struct omq_will *replaced) {
    b->scratch.len = 0;
    omq_message_write(&b->scratch, message);
    size_t others = b->will_bytes - (replaced ? replaced->parcel->len : 0);
    return b->will_count - (replaced != NULL) < OMQ_BROKER_MAX_SESSIONS &&
           others + b->scratch.len <= MAX_BYTES;
}

void omq_will_make(struct omq_session *s, const struct omq_message *message, uint32_t delay) {
    struct omq_broker *b = s->broker;
    const struct omq_will *will = make(b, s, ++b->last_id, message, delay);
    OMQ_SAVE(b, "INSERT OR REPLACE INTO wills VALUES (?, ?, ?, 0, ?)", OMQ_DB_INT(will->row),
             OMQ_DB_INT(s->id), OMQ_DB_INT(delay),
             OMQ_DB_BLOB(OMQ_BYTES(will->parcel->bytes, will->parcel->len)));
}

static void schedule(struct omq_will *will) {
    omq_time delay = will->delay * OMQ_SECOND;
    OMQ_SAVE(will->broker, "UPDATE wills SET due = ? WHERE id = ?",
             OMQ_DB_INT(omq_clock_utc() + delay), OMQ_DB_INT(will->row));
    omq_broker_set_timer(will->timer, delay);
}

void omq_will_restore(struct omq_broker *b, struct omq_session *s, uint64_t row,
                      const struct omq_message *message, uint32_t delay, omq_time due) {
    struct omq_will *will = make(b, s, row, message, delay);
    if (s && due == 0)
        schedule(will);
    else
        omq_broker_set_timer(will->timer, omq_time_since(due, omq_clock_utc()));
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

void omq_will_execute(struct omq_will *will) {
    struct omq_broker *b = will->broker;
    if (!omq_outbox_has_room(b)) {
        if (will->session)
            OMQ_SAVE(b, "UPDATE wills SET session = 0, due = 0 WHERE id = ?",
                     OMQ_DB_INT(will->row));
        part(will);
        omq_broker_set_timer(will->timer, RETRY_DELAY);
        return;
    }
    struct omq_message message = will->parcel->message;
    enum omq_err err = omq_outbox_publish(b, &message, will->origin, NULL);
    if (err)
        omq_log(OMQ_LOG_WARN, "space %s: an app's will was not published: %s", b->name,
                omq_err_name(err));
    omq_will_free(will, true);
}

void omq_will_free(struct omq_will *will, bool ended) {
    struct omq_broker *b = will->broker;
    if (ended)
        OMQ_SAVE(b, "DELETE FROM wills WHERE id = ?", OMQ_DB_INT(will->row));
    part(will);
    DL_DELETE(b->wills, will);
    b->will_count--;
    b->will_bytes -= will->parcel->len;
    omq_parcel_drop(b, will->parcel);
    event_free(will->timer);
    free(will);
}
