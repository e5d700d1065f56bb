/* The two effects of a reply; see pending.h. */
#include "mixnet/client/state.h"

#define MIN_STEP (2 * OMQ_SECOND)

void omq_replies_reopen(struct omq_mix_client *c) {
    uint64_t delivered = c->inbox.cursor.position; /* the lesser only after a rewind */
    omq_subscriptions_reopen(&c->subscriptions, OMQ_MIN(c->told.cursor, delivered), delivered);
    omq_inbox_reset(&c->inbox);
    c->receipts = (struct omq_receipts){0};
    c->mailbox_incarnation = 0;
    c->must_reopen = false;
}

void omq_replies_abandon(struct omq_mix_client *c) {
    omq_pending_list_clear(&c->pending_list);
    omq_window_reset(&c->window);
    omq_sender_restart(&c->sender);
    omq_replies_reopen(c);
    c->status.full = c->status.denied = false;
}

void omq_replies_start(struct omq_mix_client *c) {
    omq_log_view_load(&c->view, c->config.host.saved, c->config.cursor);
    c->config.host.saved = OMQ_BYTES(NULL, 0);
    c->inbox.cursor = c->config.cursor;
    c->inbox.head = c->told.head = c->told.cursor = c->config.cursor.position;
}

static void save_view(const struct omq_mix_client *c) {
    struct omq_buf saved = {0};
    omq_log_view_save(&saved, &c->view);
    if (c->config.host.save && c->view.alias)
        c->config.host.save(c->config.host.ctx, omq_buf_view(&saved));
    omq_buf_free(&saved);
}

void omq_replies_stop(struct omq_mix_client *c) {
    save_view(c);
    omq_pending_list_clear(&c->pending_list);
}

omq_time omq_replies_elapsed(const struct omq_mix_client *c, omq_time now) {
    return 1 + (c->config.host.elapsed ? c->config.host.elapsed(c->config.host.ctx) : now);
}

static void change_log(struct omq_mix_client *c) {
    struct omq_cursor told = {c->inbox.cursor.log, c->told.cursor};
    c->told.head = c->told.cursor = omq_log_view_resume(&c->view, told);
    c->inbox.head = omq_log_view_resume(&c->view, c->inbox.cursor);
    c->inbox.cursor = (struct omq_cursor){c->view.alias, c->inbox.head};
    omq_subscriptions_change_log(&c->subscriptions);
    omq_outbox_restart(c->config.outbox);
    omq_replies_abandon(c);
    omq_inbox_report_gap(&c->inbox);
    c->config.listener.advanced(c->config.listener.ctx, c->inbox.cursor);
}

static bool names_mailbox(const struct omq_mix_client *c,
                          const struct omq_pending_request *pending) {
    return (pending->kind == OMQ_REQUEST_FETCH || pending->kind == OMQ_REQUEST_CONTROL) &&
           pending->generation == c->subscriptions.generation;
}

static void settle_mailbox(struct omq_mix_client *c, const struct omq_pending_request *pending,
                           omq_time now) {
    const struct omq_reply *reply = &pending->reply;
    if ((reply->status == OMQ_REPLY_UNKNOWN && pending->opened) ||
        (reply->incarnation && reply->incarnation != c->mailbox_incarnation)) {
        omq_replies_reopen(c);
    } else if (pending->kind == OMQ_REQUEST_CONTROL) {
        omq_subscriptions_settle(&c->subscriptions, pending);
    } else {
        /* Eager replies overtake each other, so a missing segment may still be on its way. */
        omq_time wait = omq_params_round_trip(&c->params) + omq_window_timeout(&c->window);
        omq_receipts_settle(&c->receipts, pending,
                            c->params.pace == OMQ_PACE_EAGER ? now + wait : now);
    }
}

static void settle(struct omq_mix_client *c, struct omq_pending_request *pending, omq_time now) {
    const struct omq_reply *reply = &pending->reply;
    struct omq_reading clock = {reply->run, reply->clock, omq_replies_elapsed(c, now)};
    bool placed = pending->replied && reply->log != 0;
    bool outdated = placed && omq_subscriptions_set_clock(&c->subscriptions, clock);
    if (placed && reply->log != c->inbox.cursor.log) {
        change_log(c); /* frees the flight */
        return;
    }
    if (placed) {
        c->told.head = OMQ_MAX(c->told.head, reply->head);
        c->told.cursor = OMQ_MAX(c->told.cursor, pending->cursor.position);
    }
    if (outdated)
        omq_replies_reopen(c);
    if (pending->replied && !pending->fetch_slot && pending->kind != OMQ_REQUEST_NOOP)
        c->status.full = reply->status == OMQ_REPLY_FULL;
    if (pending->replied && pending->kind != OMQ_REQUEST_NOOP)
        c->status.denied = reply->status == OMQ_REPLY_DENIED;
    c->status.lost += !pending->replied;
    omq_window_settle(&c->window, pending, omq_reply_room(c->params.packet), now);
    if (pending->kind == OMQ_REQUEST_PUBLISH)
        omq_sender_settle(&c->sender, pending);
    else if (names_mailbox(c, pending))
        settle_mailbox(c, pending, now);
    pending->settled = true;
}

static void notice_step(struct omq_mix_client *c, omq_time now) {
    omq_time elapsed = omq_replies_elapsed(c, now);
    omq_time back = omq_time_since(c->settled_utc + (elapsed - c->settled_elapsed), now);
    if (c->settled_elapsed && back > MIN_STEP &&
        omq_subscriptions_step_back(&c->subscriptions, back))
        c->must_reopen = true;
    c->settled_utc = now;
    c->settled_elapsed = elapsed;
}

void omq_replies_settle(struct omq_mix_client *c, omq_time now) {
    notice_step(c, now);
    for (struct omq_pending_request *pending;
         (pending = omq_pending_list_due(&c->pending_list, now));)
        if (!pending->settled)
            settle(c, pending, now);
}

static void pass_to_apps(struct omq_mix_client *c, const struct omq_pending_request *pending,
                         const struct omq_reply *reply) {
    c->inbox.head = OMQ_MAX(c->inbox.head, reply->head);
    if (names_mailbox(c, pending) && reply->incarnation) {
        if (c->mailbox_incarnation == 0)
            c->mailbox_incarnation = reply->incarnation;
        if (pending->fetch_slot && reply->incarnation == c->mailbox_incarnation &&
            reply->status == OMQ_REPLY_OK)
            omq_inbox_add(&c->inbox, reply);
    }
    if (c->subscriptions.count[0] == 0)
        omq_inbox_skip(&c->inbox, reply->head);
}

/* Gives the flight's reply the broker's id for its log, or 0 if its history is unknown. The reply
 * to a fetch has no lineage; it then counts as from a lost mailbox, so that a control request
 * follows. A new history is on disk before the broker can store any position in it. */
static void place(struct omq_mix_client *c, struct omq_pending_request *pending,
                  const struct omq_reply *reply) {
    bool placed = omq_log_view_admit(&c->view, reply);
    if (!placed && pending->kind != OMQ_REQUEST_FETCH &&
        (placed = omq_log_view_learn(&c->view, reply, c->inbox.cursor, c->config.rng)))
        save_view(c);
    if (placed) {
        pending->reply.log = c->view.alias;
        pending->reply.data.len = pending->kind == OMQ_REQUEST_FETCH ? reply->data.len : 0;
    } else {
        pending->reply = (struct omq_reply){.status = OMQ_REPLY_UNKNOWN};
        pending->opened = true;
    }
}

enum omq_err omq_replies_take(struct omq_mix_client *c, struct omq_bytes packet, omq_time now) {
    struct omq_pending_request *pending;
    struct omq_reply reply;
    c->received.len = 0;
    omq_buf_put(&c->received, packet.data, packet.len);
    enum omq_err err =
        omq_pending_list_land(&c->pending_list, c->config.suite, &c->received, &pending, &reply);
    if (err)
        return err;
    bool eager = c->params.pace == OMQ_PACE_EAGER;
    c->quiet_since = c->status.last_reply = now;
    c->status.replies++;
    c->status.late += !eager && (reply.late || pending->overdue);
    if (!eager || pending->kind != OMQ_REQUEST_FETCH)
        omq_window_measure(&c->window, omq_time_since(now, pending->sent_at + pending->planned));
    place(c, pending, &reply);
    if (c->inbox.cursor.log == 0)
        c->inbox.cursor.log = pending->reply.log;
    if (pending->reply.log && c->inbox.cursor.log == pending->reply.log)
        pass_to_apps(c, pending, &reply);
    pending->cursor = c->inbox.cursor;
    if (eager || pending->overdue)
        settle(c, pending, now);
    return OMQ_OK;
}
