/* Reads a space from a mailbox at the matcher. */
#include "mixnet/client/reader.h"

#include "mixnet/client/mailbox/inbox.h"
#include "mixnet/client/mailbox/log_view.h"
#include "mixnet/client/mailbox/receipts.h"

#define MIN_STEP (2 * OMQ_SECOND)
/* Changes pile up while the network is away; past this it is shorter to start a new mailbox. */
#define MAX_CHANGES (2 * (OMQ_NETWORK_MAX_SUBSCRIPTIONS + OMQ_NETWORK_MAX_LOOKUPS))

struct omq_mix_reader {
    struct omq_mix_reader_config config;
    struct omq_subscriptions subscriptions;
    struct omq_receipts receipts;
    struct omq_fetch_window fetches;
    struct omq_inbox inbox;
    struct omq_log_view view;
    uint64_t mailbox_incarnation;
    omq_time polled_utc, polled_elapsed; /* both clocks, at the last poll */
    /* All that requests may tell of the log: what settled replies showed. */
    struct {
        uint64_t head, cursor;
    } told;
    bool resumed, must_reopen, asking_clock;
    bool more_waits;   /* the last settled fetch came back full */
    bool full, denied; /* by the matcher's last answers */
    struct omq_buf changes;
};

static const struct omq_params *params_of(const struct omq_mix_reader *r) {
    return omq_mix_link_params(r->config.link);
}

/* Opens a new mailbox from the cursor. */
static void reopen(struct omq_mix_reader *r) {
    uint64_t delivered = r->inbox.cursor.position; /* the lesser only after a rewind */
    omq_subscriptions_reopen(&r->subscriptions, OMQ_MIN(r->told.cursor, delivered), delivered);
    omq_inbox_reset(&r->inbox);
    r->receipts = (struct omq_receipts){0};
    r->mailbox_incarnation = 0;
    r->must_reopen = false;
}

void omq_mix_reader_restart(struct omq_mix_reader *r) {
    r->fetches = (struct omq_fetch_window){0};
    r->full = r->denied = r->asking_clock = r->more_waits = false;
    reopen(r);
}

static void save_view(const struct omq_mix_reader *r) {
    struct omq_buf saved = {0};
    omq_log_view_save(&saved, &r->view);
    if (r->config.save && r->view.alias)
        r->config.save(r->config.ctx, omq_buf_view(&saved));
    omq_buf_free(&saved);
}

struct omq_mix_reader *omq_mix_reader_new(const struct omq_mix_reader_config *config) {
    struct omq_mix_reader *r = omq_alloc(1, sizeof *r);
    r->config = *config;
    r->config.saved = (struct omq_bytes){0};
    r->subscriptions.rng = config->rng;
    r->inbox = (struct omq_inbox){&r->config.listener, config->observer, &r->subscriptions,
                                  config->cursor};
    r->inbox.head = r->told.head = r->told.cursor = config->cursor.position;
    omq_log_view_load(&r->view, config->saved, config->cursor);
    reopen(r);
    return r;
}

void omq_mix_reader_free(struct omq_mix_reader *r) {
    save_view(r);
    omq_subscriptions_clear(&r->subscriptions);
    omq_inbox_reset(&r->inbox);
    omq_buf_free(&r->changes);
    omq_wipe_free(r, sizeof *r);
}

void omq_mix_reader_status(const struct omq_mix_reader *r, struct omq_mix_status *status) {
    status->subscribed = r->subscriptions.barriers.len == 0;
    status->full = r->full;
    status->denied = r->denied;
    status->lag = r->inbox.head - r->inbox.cursor.position;
    status->gaps = r->inbox.gaps;
}

/* --- Requests --- */

/* Any reply has the matcher's clock. Other spaces may leave no slot to cover, so it asks for one.
 */
bool omq_mix_reader_write_control(struct omq_mix_reader *r, struct omq_request *request,
                                  struct omq_pending_request *pending) {
    if (r->subscriptions.awaits_clock && !r->asking_clock)
        return pending->opened = r->asking_clock = true;
    return omq_subscriptions_next(&r->subscriptions, omq_mix_link_room(r->config.link), &r->changes,
                                  request, pending);
}

bool omq_mix_reader_is_behind(const struct omq_mix_reader *r) {
    return r->more_waits || r->subscriptions.barriers.len > 0 || r->subscriptions.count[1] > 0;
}

/* Under steady a fetch may go before the mailbox is confirmed, which saves a round trip. Under
 * eager it would overtake the change that opens the mailbox, and only be refused. */
omq_time omq_mix_reader_fetch_at(const struct omq_mix_reader *r) {
    if (params_of(r)->pace == OMQ_PACE_STEADY)
        return r->subscriptions.sent > 0 ? 0 : OMQ_NEVER;
    if (r->subscriptions.acknowledged == 0 || r->denied)
        return OMQ_NEVER;
    return omq_fetch_window_has_room(&r->fetches) ? 0 : omq_receipts_deadline(&r->receipts);
}

bool omq_mix_reader_write_fetch(struct omq_mix_reader *r, struct omq_request *request,
                                struct omq_pending_request *pending) {
    if (r->polled_elapsed < omq_mix_reader_fetch_at(r))
        return false;
    omq_receipts_next(&r->receipts, r->inbox.consumed, r->polled_elapsed, request, pending);
    memcpy(request->id, r->subscriptions.mailbox, OMQ_ID_LEN);
    pending->generation = r->subscriptions.generation;
    pending->opened = r->subscriptions.acknowledged > 0;
    r->fetches.pending++;
    return true;
}

/* --- Replies --- */

static bool names_mailbox(const struct omq_mix_reader *r,
                          const struct omq_pending_request *pending) {
    return (pending->kind == OMQ_REQUEST_FETCH || pending->kind == OMQ_REQUEST_CONTROL) &&
           pending->generation == r->subscriptions.generation;
}

static void pass_to_apps(struct omq_mix_reader *r, const struct omq_pending_request *pending,
                         const struct omq_reply *reply) {
    r->inbox.head = OMQ_MAX(r->inbox.head, reply->head);
    if (names_mailbox(r, pending) && reply->incarnation) {
        if (r->mailbox_incarnation == 0)
            r->mailbox_incarnation = reply->incarnation;
        if (pending->slot == OMQ_SLOT_FETCH && reply->incarnation == r->mailbox_incarnation &&
            reply->status == OMQ_REPLY_OK)
            omq_inbox_add(&r->inbox, reply);
    }
    if (r->subscriptions.count[0] == 0)
        omq_inbox_skip(&r->inbox, reply->head);
}

/* Gives the request's reply the broker's id for its log, or 0 if its history is unknown. The reply
 * to a fetch has no lineage; it then counts as from a lost mailbox, so that a control request
 * follows. A new history is on disk before the broker can store any position in it. */
static void place(struct omq_mix_reader *r, struct omq_pending_request *pending,
                  const struct omq_reply *reply) {
    bool placed = omq_log_view_admit(&r->view, reply);
    if (!placed && pending->kind != OMQ_REQUEST_FETCH &&
        (placed = omq_log_view_learn(&r->view, reply, r->inbox.cursor, r->config.rng)))
        save_view(r);
    if (placed) {
        pending->reply.log = r->view.alias;
        pending->reply.data.len = pending->kind == OMQ_REQUEST_FETCH ? reply->data.len : 0;
    } else {
        pending->reply = (struct omq_reply){.status = OMQ_REPLY_UNKNOWN};
        pending->opened = true;
    }
}

void omq_mix_reader_receive(struct omq_mix_reader *r, struct omq_pending_request *pending,
                            const struct omq_reply *reply) {
    place(r, pending, reply);
    if (r->inbox.cursor.log == 0)
        r->inbox.cursor.log = pending->reply.log;
    if (pending->reply.log && r->inbox.cursor.log == pending->reply.log)
        pass_to_apps(r, pending, reply);
    pending->cursor = r->inbox.cursor;
}

/* True if the mailbox must then be reopened. */
static bool read_clock(struct omq_mix_reader *r, const struct omq_reply *reply, omq_time now) {
    struct omq_reading clock = {reply->run, reply->clock, now};
    return omq_subscriptions_set_clock(&r->subscriptions, clock);
}

bool omq_mix_reader_sees_new_log(const struct omq_mix_reader *r,
                                 const struct omq_pending_request *pending) {
    return pending->reply.log != 0 && pending->reply.log != r->inbox.cursor.log;
}

void omq_mix_reader_change_log(struct omq_mix_reader *r, const struct omq_pending_request *pending,
                               omq_time now) {
    struct omq_cursor told = {r->inbox.cursor.log, r->told.cursor};
    read_clock(r, &pending->reply, now);
    r->told.head = r->told.cursor = omq_log_view_resume(&r->view, told);
    r->inbox.head = omq_log_view_resume(&r->view, r->inbox.cursor);
    r->inbox.cursor = (struct omq_cursor){r->view.alias, r->inbox.head};
    omq_subscriptions_change_log(&r->subscriptions);
    omq_mix_reader_restart(r);
    omq_inbox_report_gap(&r->inbox);
    r->config.listener.advanced(r->config.listener.ctx, r->inbox.cursor);
}

static void settle_mailbox(struct omq_mix_reader *r, const struct omq_pending_request *pending,
                           omq_time now) {
    const struct omq_reply *reply = &pending->reply;
    if ((reply->status == OMQ_REPLY_UNKNOWN && pending->opened) ||
        (reply->incarnation && reply->incarnation != r->mailbox_incarnation)) {
        reopen(r);
    } else if (pending->kind == OMQ_REQUEST_CONTROL) {
        omq_subscriptions_settle(&r->subscriptions, pending);
    } else {
        /* Eager replies overtake each other, so a missing segment may still be on its way. */
        omq_time wait = omq_window_timeout(omq_mix_link_window(r->config.link));
        omq_receipts_settle(&r->receipts, pending,
                            params_of(r)->pace == OMQ_PACE_EAGER ? now + wait : now);
    }
}

void omq_mix_reader_settle(struct omq_mix_reader *r, const struct omq_pending_request *pending,
                           omq_time now) {
    const struct omq_reply *reply = &pending->reply;
    if (pending->kind == OMQ_REQUEST_NOOP && pending->opened)
        r->asking_clock = false;
    if (pending->kind == OMQ_REQUEST_FETCH && pending->replied)
        r->more_waits = reply->data.len == omq_reply_room(params_of(r));
    if (reply->log != 0) {
        r->told.head = OMQ_MAX(r->told.head, reply->head);
        r->told.cursor = OMQ_MAX(r->told.cursor, pending->cursor.position);
        if (read_clock(r, reply, now))
            reopen(r);
    }
    if (pending->replied && pending->slot == OMQ_SLOT_PUBLISH && pending->kind != OMQ_REQUEST_NOOP)
        r->full = reply->status == OMQ_REPLY_FULL;
    if (pending->replied && pending->kind != OMQ_REQUEST_NOOP)
        r->denied = reply->status == OMQ_REPLY_DENIED;
    if (pending->kind == OMQ_REQUEST_FETCH && !pending->settled)
        omq_fetch_window_settle(&r->fetches, reply->data.len, omq_reply_room(params_of(r)),
                                omq_window_is_queueing(omq_mix_link_window(r->config.link)));
    if (names_mailbox(r, pending))
        settle_mailbox(r, pending, now);
}

static void notice_step(struct omq_mix_reader *r, omq_time elapsed) {
    omq_time now = omq_mix_link_utc(r->config.link);
    omq_time back = omq_time_since(r->polled_utc + (elapsed - r->polled_elapsed), now);
    if (r->polled_elapsed && back > MIN_STEP &&
        omq_subscriptions_step_back(&r->subscriptions, back))
        r->must_reopen = true;
    r->polled_utc = now;
    r->polled_elapsed = elapsed;
}

void omq_mix_reader_work(struct omq_mix_reader *r, omq_time now) {
    if (r->resumed) {
        r->resumed = false;
        omq_inbox_drain(&r->inbox);
    }
    notice_step(r, now);
    if (r->must_reopen || r->inbox.broken)
        reopen(r);
}

/* --- What the broker calls --- */

static enum omq_err add_subscription(struct omq_mix_reader *r,
                                     const struct omq_mailbox_subscription *sub) {
    struct omq_query parsed;
    enum omq_err err = omq_query_parse(&parsed, sub->change.query);
    if (!err)
        omq_subscriptions_add(&r->subscriptions, sub);
    r->must_reopen |= r->subscriptions.changes.len > MAX_CHANGES;
    omq_mix_link_wake(r->config.link);
    return err;
}

/* A restored subscription resumes from the cursor, and a new one starts at the head. If that is old
 * news, it also says how long ago it was made, which no step of either clock can change. */
static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query,
                              struct omq_feed_name feed, omq_time since, omq_time now) {
    struct omq_mix_reader *r = ctx;
    (void)feed;
    struct omq_mailbox_subscription sub = {
        .key = {id, false},
        .change = {OMQ_CHANGE_SUBSCRIBE, r->told.cursor, 0, query},
        .floor = r->inbox.cursor.position};
    if (r->subscriptions.count[0] >= OMQ_NETWORK_MAX_SUBSCRIPTIONS)
        return OMQ_ERR_LIMIT;
    omq_observer_query(r->config.observer, (struct omq_observation){now}, query);
    if (since == 0) {
        omq_time told_at = r->subscriptions.clock.ours;
        sub.change.subject = r->told.head;
        sub.floor = r->inbox.head;
        sub.made = omq_mix_link_elapsed(r->config.link);
        sub.timed =
            !told_at || omq_time_since(sub.made, told_at) >= omq_mix_link_silence(r->config.link);
    }
    return add_subscription(r, &sub);
}

static void unsubscribe(void *ctx, uint64_t id) {
    struct omq_mix_reader *r = ctx;
    omq_subscriptions_cancel(&r->subscriptions, (struct omq_subscription_key){id, false});
    /* The cancel would wait behind the very change that the matcher has no room for. */
    r->must_reopen |= r->full && r->subscriptions.barriers.len > 0;
    omq_mix_link_wake(r->config.link);
}

static struct omq_cursor head(void *ctx) {
    const struct omq_mix_reader *r = ctx;
    return (struct omq_cursor){r->inbox.cursor.log, r->inbox.head};
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_lookup_request *lookup) {
    struct omq_mix_reader *r = ctx;
    struct omq_mailbox_subscription sub = {.key = {id, true},
                                           .change = {OMQ_CHANGE_RETAINED, 0, 0, lookup->query}};
    if (r->subscriptions.count[1] >= OMQ_NETWORK_MAX_LOOKUPS)
        return OMQ_ERR_FULL;
    if (lookup->kind == OMQ_ASK_HISTORY) {
        sub.change.kind = OMQ_CHANGE_HISTORY;
        sub.change.subject = omq_load_u64(lookup->after);
        sub.change.since = lookup->since - lookup->since % OMQ_SECOND;
    }
    return add_subscription(r, &sub);
}

static void forget(void *ctx, uint64_t id) {
    struct omq_mix_reader *r = ctx;
    omq_subscriptions_cancel(&r->subscriptions, (struct omq_subscription_key){id, true});
    omq_mix_link_wake(r->config.link);
}

static void set_paused(void *ctx, bool paused) {
    struct omq_mix_reader *r = ctx;
    r->resumed = !paused && (r->resumed || r->inbox.paused);
    r->inbox.paused = paused;
    omq_mix_link_wake(r->config.link);
}

static size_t max_event(void *ctx) {
    const struct omq_mix_reader *r = ctx;
    return params_of(r)->max_event;
}

static void rewind_to(void *ctx, struct omq_cursor to, omq_time since, omq_time now) {
    struct omq_mix_reader *r = ctx;
    uint64_t shared = to.log == r->view.forked_from ? omq_log_view_resume(&r->view, to) : 0;
    uint64_t position = to.log == r->inbox.cursor.log ? to.position : shared;
    (void)since, (void)now;
    r->inbox.cursor.position = OMQ_MIN(position, r->inbox.cursor.position);
    r->inbox.broken = true;
    omq_subscriptions_rewind(&r->subscriptions, r->inbox.cursor.position);
    omq_mix_link_wake(r->config.link);
}

struct omq_network omq_mix_reader_network(struct omq_mix_reader *r) {
    return (struct omq_network){.ctx = r,
                                .subscribe = subscribe,
                                .unsubscribe = unsubscribe,
                                .head = head,
                                .ask = ask,
                                .forget = forget,
                                .pause = set_paused,
                                .max_event = max_event,
                                .rewind = rewind_to};
}
