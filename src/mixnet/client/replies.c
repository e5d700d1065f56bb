/* The two effects of a reply; see flight.h. */
#include "mixnet/client/state.h"

#define MIN_STEP (2 * OMQ_SECOND)

void omq_replies_reopen(struct omq_carrier *c) {
    uint64_t delivered = c->inbox.cursor.position; /* the lesser only after a rewind */
    omq_wishes_reopen(&c->wishes, OMQ_MIN(c->told.cursor, delivered), delivered);
    omq_inbox_reset(&c->inbox);
    c->receipts = (struct omq_receipts){0};
    c->mailbox_life = 0;
    c->must_reopen = false;
}

void omq_replies_abandon(struct omq_carrier *c) {
    omq_flights_clear(&c->flights);
    omq_window_reset(&c->window);
    omq_sender_restart(&c->sender);
    omq_replies_reopen(c);
    c->status.full = c->status.denied = false;
}

void omq_replies_start(struct omq_carrier *c) {
    omq_log_view_load(&c->view, c->config.host.saved, c->config.cursor);
    c->config.host.saved = OMQ_BYTES(NULL, 0);
    c->inbox.cursor = c->config.cursor;
    c->inbox.head = c->told.head = c->told.cursor = c->config.cursor.position;
}

static void save_view(const struct omq_carrier *c) {
    struct omq_buf saved = {0};
    omq_log_view_save(&saved, &c->view);
    if (c->config.host.save && c->view.alias)
        c->config.host.save(c->config.host.ctx, omq_buf_view(&saved));
    omq_buf_free(&saved);
}

void omq_replies_stop(struct omq_carrier *c) {
    save_view(c);
    omq_flights_clear(&c->flights);
}

omq_time omq_replies_elapsed(const struct omq_carrier *c, omq_time now) {
    return 1 + (c->config.host.elapsed ? c->config.host.elapsed(c->config.host.ctx) : now);
}

static void change_log(struct omq_carrier *c) {
    struct omq_cursor told = {c->inbox.cursor.log, c->told.cursor};
    c->told.head = c->told.cursor = omq_log_view_resume(&c->view, told);
    c->inbox.head = omq_log_view_resume(&c->view, c->inbox.cursor);
    c->inbox.cursor = (struct omq_cursor){c->view.alias, c->inbox.head};
    omq_wishes_change_log(&c->wishes);
    if (c->config.listener.resend)
        omq_sender_clear(&c->sender);
    omq_replies_abandon(c);
    if (c->config.listener.resend)
        c->config.listener.resend(c->config.listener.ctx);
    omq_inbox_report_gap(&c->inbox);
    c->config.listener.advanced(c->config.listener.ctx, c->inbox.cursor);
}

static bool names_mailbox(const struct omq_carrier *c, const struct omq_flight *flight) {
    return (flight->kind == OMQ_REQUEST_FETCH || flight->kind == OMQ_REQUEST_CONTROL) &&
           flight->generation == c->wishes.generation;
}

static void settle_mailbox(struct omq_carrier *c, const struct omq_flight *flight, omq_time now) {
    const struct omq_reply *reply = &flight->reply;
    if ((reply->status == OMQ_REPLY_UNKNOWN && flight->opened) ||
        (reply->life && reply->life != c->mailbox_life)) {
        omq_replies_reopen(c);
    } else if (flight->kind == OMQ_REQUEST_CONTROL) {
        omq_wishes_settle(&c->wishes, flight);
    } else {
        /* Eager replies overtake each other, so a missing segment may still be on its way. */
        omq_time wait = omq_params_round_trip(&c->params) + omq_window_timeout(&c->window);
        omq_receipts_settle(&c->receipts, flight,
                            c->params.pace == OMQ_PACE_EAGER ? now + wait : now);
    }
}

static void settle(struct omq_carrier *c, struct omq_flight *flight, omq_time now) {
    const struct omq_reply *reply = &flight->reply;
    struct omq_reading clock = {reply->run, reply->clock, omq_replies_elapsed(c, now)};
    bool placed = flight->replied && reply->log != 0;
    bool outdated = placed && omq_wishes_set_clock(&c->wishes, clock);
    if (placed && reply->log != c->inbox.cursor.log) {
        change_log(c); /* frees the flight */
        return;
    }
    if (placed) {
        c->told.head = OMQ_MAX(c->told.head, reply->head);
        c->told.cursor = OMQ_MAX(c->told.cursor, flight->cursor.position);
    }
    if (outdated)
        omq_replies_reopen(c);
    if (flight->replied && !flight->fetch_slot && flight->kind != OMQ_REQUEST_NOOP)
        c->status.full = reply->status == OMQ_REPLY_FULL;
    if (flight->replied && flight->kind != OMQ_REQUEST_NOOP)
        c->status.denied = reply->status == OMQ_REPLY_DENIED;
    c->status.lost += !flight->replied;
    omq_window_settle(&c->window, flight, omq_reply_room(c->params.packet), now);
    if (flight->kind == OMQ_REQUEST_PUBLISH)
        omq_sender_settle(&c->sender, flight);
    else if (names_mailbox(c, flight))
        settle_mailbox(c, flight, now);
    flight->settled = true;
}

static void notice_step(struct omq_carrier *c, omq_time now) {
    omq_time elapsed = omq_replies_elapsed(c, now);
    omq_time back = omq_time_since(c->settled_utc + (elapsed - c->settled_elapsed), now);
    if (c->settled_elapsed && back > MIN_STEP && omq_wishes_step_back(&c->wishes, back))
        c->must_reopen = true;
    c->settled_utc = now;
    c->settled_elapsed = elapsed;
}

void omq_replies_settle(struct omq_carrier *c, omq_time now) {
    notice_step(c, now);
    for (struct omq_flight *flight; (flight = omq_flights_due(&c->flights, now));)
        if (!flight->settled)
            settle(c, flight, now);
}

static void pass_to_apps(struct omq_carrier *c, const struct omq_flight *flight,
                         const struct omq_reply *reply) {
    c->inbox.head = OMQ_MAX(c->inbox.head, reply->head);
    if (names_mailbox(c, flight) && reply->life) {
        if (c->mailbox_life == 0)
            c->mailbox_life = reply->life;
        if (flight->fetch_slot && reply->life == c->mailbox_life && reply->status == OMQ_REPLY_OK)
            omq_inbox_add(&c->inbox, reply);
    }
    if (c->wishes.count[0] == 0)
        omq_inbox_skip(&c->inbox, reply->head);
}

/* Gives the flight's reply the broker's id for its log, or 0 if its history is unknown. The reply
 * to a fetch has no lineage; it then counts as from a lost mailbox, so that a control request
 * follows. A new history is on disk before the broker can store any position in it. */
static void place(struct omq_carrier *c, struct omq_flight *flight, const struct omq_reply *reply) {
    bool placed = omq_log_view_admit(&c->view, reply);
    if (!placed && flight->kind != OMQ_REQUEST_FETCH &&
        (placed = omq_log_view_learn(&c->view, reply, c->inbox.cursor, c->config.rng)))
        save_view(c);
    if (placed) {
        flight->reply.log = c->view.alias;
        flight->reply.data.len = flight->kind == OMQ_REQUEST_FETCH ? reply->data.len : 0;
    } else {
        flight->reply = (struct omq_reply){.status = OMQ_REPLY_UNKNOWN};
        flight->opened = true;
    }
}

enum omq_err omq_replies_take(struct omq_carrier *c, struct omq_bytes packet, omq_time now) {
    struct omq_flight *flight;
    struct omq_reply reply;
    c->received.len = 0;
    omq_buf_put(&c->received, packet.data, packet.len);
    enum omq_err err =
        omq_flights_land(&c->flights, c->config.suite, &c->received, &flight, &reply);
    if (err)
        return err;
    bool eager = c->params.pace == OMQ_PACE_EAGER;
    c->quiet_since = c->status.last_reply = now;
    c->status.replies++;
    c->status.late += !eager && (reply.late || flight->overdue);
    if (!eager || flight->kind != OMQ_REQUEST_FETCH)
        omq_window_measure(&c->window, omq_time_since(now, flight->sent_at + flight->planned));
    place(c, flight, &reply);
    if (c->inbox.cursor.log == 0)
        c->inbox.cursor.log = flight->reply.log;
    if (flight->reply.log && c->inbox.cursor.log == flight->reply.log)
        pass_to_apps(c, flight, &reply);
    flight->cursor = c->inbox.cursor;
    if (eager || flight->overdue)
        settle(c, flight, now);
    return OMQ_OK;
}
