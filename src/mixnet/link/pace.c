/* When requests leave, and what goes into each slot. */
#include "mixnet/client/state.h"

enum slot { PUBLISH, FETCH };

static bool is_steady(const struct omq_mix_client *c) {
    return c->params.pace == OMQ_PACE_STEADY;
}

static omq_time lead_of(const struct omq_mix_client *c, enum slot slot) {
    return slot == FETCH && is_steady(c) ? c->params.lead : 0;
}

static omq_time tick_of(const struct omq_mix_client *c, enum slot slot) {
    return omq_time_since(c->slots[slot].round * omq_params_period(&c->params), lead_of(c, slot));
}

static uint64_t round_at(const struct omq_mix_client *c, enum slot slot, omq_time now) {
    return (now + lead_of(c, slot)) / omq_params_period(&c->params);
}

static bool may_speak(const struct omq_mix_client *c, omq_time now) {
    return now >= c->warm_at && !c->status.clock_wrong;
}

static bool write_control(struct omq_mix_client *c, size_t room, struct omq_request *request,
                          struct omq_pending_request *pending) {
    return omq_subscriptions_next(&c->subscriptions, room, &c->changes, request, pending);
}

static bool write_publish(struct omq_mix_client *c, struct omq_request *request,
                          struct omq_pending_request *pending) {
    size_t room = omq_request_room(c->params.packet);
    bool whole = !is_steady(c) && omq_window_is_busy(&c->window, c->now);
    bool written = (!c->control_last && write_control(c, room, request, pending)) ||
                   omq_sender_next(&c->sender, room, whole, request, pending) ||
                   write_control(c, room, request, pending);
    c->control_last = request->kind == OMQ_REQUEST_CONTROL;
    return written;
}

static bool has_mailbox(const struct omq_mix_client *c) {
    /* Under steady a fetch may go before the mailbox is confirmed, which saves a round trip. Under
     * eager it would overtake the change that opens the mailbox, and only be refused. */
    return is_steady(c) ? c->subscriptions.sent > 0 : c->subscriptions.acknowledged > 0;
}

static bool write_fetch(struct omq_mix_client *c, omq_time now, struct omq_request *request,
                        struct omq_pending_request *pending) {
    if (!has_mailbox(c))
        return false;
    omq_receipts_next(&c->receipts, c->inbox.consumed, now, request, pending);
    memcpy(request->id, c->subscriptions.mailbox, OMQ_ID_LEN);
    pending->generation = c->subscriptions.generation;
    pending->opened = c->subscriptions.acknowledged > 0;
    return true;
}

static omq_time due_at(const struct omq_mix_client *c, const struct omq_pending_request *pending) {
    if (is_steady(c))
        return pending->sent_at + omq_params_lag(&c->params) * omq_params_period(&c->params) -
               c->params.lead;
    omq_time hold = pending->kind == OMQ_REQUEST_FETCH     ? omq_fetch_hold(&c->params)
                    : pending->kind == OMQ_REQUEST_PUBLISH ? OMQ_COMMIT_HOLD
                                                           : 0;
    return pending->sent_at + pending->planned + hold + omq_window_timeout(&c->window);
}

/* Sends a real request if `real` allows and there is one, or else a no-op if `cover` asks. */
static bool send_in(struct omq_mix_client *c, enum slot slot, omq_time start, bool real,
                    bool cover) {
    struct omq_request request = {0};
    struct omq_pending_request pending = {.fetch_slot = slot == FETCH, .sent_at = start};
    if (!real && !cover)
        return false;
    c->status.keys_missing = !omq_mix_route_has_keys(&c->route, start);
    if (c->status.keys_missing)
        return false;
    real = real && (slot == FETCH ? write_fetch(c, c->now, &request, &pending)
                                  : write_publish(c, &request, &pending));
    if (!real && !cover)
        return false;
    if (real)
        memcpy(request.space, c->config.space, OMQ_ID_LEN);
    pending.kind = request.kind;
    c->packet.len = 0;
    enum omq_err err = omq_mix_route_wrap(&c->route, c->config.suite, c->config.rng, start,
                                          &request, &pending, &c->packet);
    /* A node with an unusable key makes this a lost request, and in the end a silent cascade. */
    omq_pending_list_add(&c->pending_list, omq_dup(&pending, sizeof pending), due_at(c, &pending));
    omq_window_sent(&c->window, &pending);
    omq_wipe(&pending, sizeof pending);
    c->slots[slot].used = real;
    ++*(real ? &c->status.real_sent : &c->status.cover_sent);
    return err == OMQ_OK;
}

/* Rounds that were missed are skipped, since a burst would stand out. */
static bool tick(struct omq_mix_client *c, enum slot slot, omq_time now) {
    if (now < tick_of(c, slot))
        return false;
    uint64_t round = round_at(c, slot, now);
    c->slots[slot].round = round + 1;
    if (is_steady(c))
        return send_in(c, slot, round * omq_params_period(&c->params), may_speak(c, now), true);
    bool idle = !c->slots[slot].used;
    c->slots[slot].used = false;
    return send_in(c, slot, now, false, idle);
}

static omq_time eager_fetch_at(const struct omq_mix_client *c) {
    if (!has_mailbox(c) || c->status.denied)
        return OMQ_NEVER;
    return c->window.fetching < c->window.fetches ? 0 : omq_receipts_deadline(&c->receipts);
}

bool omq_pace_next(struct omq_mix_client *c, omq_time now) {
    if (!is_steady(c) && may_speak(c, now) &&
        (send_in(c, FETCH, now, eager_fetch_at(c) <= now, false) ||
         send_in(c, PUBLISH, now, omq_window_may_publish(&c->window, now), false)))
        return true;
    return tick(c, FETCH, now) || tick(c, PUBLISH, now);
}

omq_time omq_pace_deadline(const struct omq_mix_client *c) {
    omq_time first = omq_time_min(tick_of(c, PUBLISH), tick_of(c, FETCH));
    omq_time eager[] = {eager_fetch_at(c), c->window.resume_at, c->window.gather_until, c->warm_at};
    for (size_t i = 0; i < OMQ_COUNT(eager) && !is_steady(c); i++)
        if (eager[i] > c->now)
            first = omq_time_min(first, eager[i]);
    return first;
}

void omq_pace_start(struct omq_mix_client *c, omq_time now) {
    /* Under eager the first no-op leaves at once, to learn that the network answers. */
    for (enum slot slot = PUBLISH; slot <= FETCH; slot++)
        c->slots[slot] = (struct omq_slot_clock){.round = round_at(c, slot, now) + is_steady(c)};
}
