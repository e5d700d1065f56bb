#include "mixnet/client/state.h"

#define MIN_SILENCE (5 * OMQ_SECOND)
#define DIAL_ALLOWANCE (30 * OMQ_SECOND) /* a first circuit to an onion can take this long */
#define CLOCK_STEP OMQ_SECOND
#define LONGEST_REFETCH (2 * OMQ_MINUTE)
#define REFETCH_SPACING (20 * OMQ_MS) /* for each gateway of the network */

static void on_outbox(void *ctx) {
    struct omq_mix_client *c = ctx;
    c->outbox_woke = true;
    omq_wake(c->config.waker);
}

struct omq_mix_client *omq_mix_client_new(const struct omq_mix_client_config *config) {
    struct omq_mix_client *c = omq_alloc(1, sizeof *c);
    c->config = *config;
    memcpy(c->route.entry_id, config->entry, OMQ_ID_LEN);
    c->inbox.listener = &c->config.listener;
    c->inbox.observer = c->sender.observer = config->observer;
    c->sender.outbox = config->outbox;
    config->outbox->network = (struct omq_waker){.ctx = c, .wake = on_outbox};
    c->sender.rng = c->subscriptions.rng = config->rng;
    c->inbox.subscriptions = &c->subscriptions;
    omq_replies_start(c);
    c->warm_at = OMQ_NEVER;
    c->dialling = true;
    omq_replies_abandon(c);
    return c;
}

void omq_mix_client_free(struct omq_mix_client *c) {
    if (!c)
        return;
    omq_replies_stop(c);
    c->config.outbox->network = (struct omq_waker){0};
    omq_sender_clear(&c->sender);
    omq_subscriptions_clear(&c->subscriptions);
    omq_inbox_reset(&c->inbox);
    omq_buf_free(&c->packet);
    omq_buf_free(&c->received);
    omq_buf_free(&c->changes);
    omq_wipe_free(c, sizeof *c);
}

omq_time omq_mix_client_silence(const struct omq_mix_client *c) {
    omq_time round_trip = omq_params_round_trip(&c->params) + c->window.smoothed;
    omq_time wait_for_round = c->params.rate > 0 ? omq_params_period(&c->params) : 0;
    return OMQ_MAX(MIN_SILENCE, 5 * round_trip) + wait_for_round;
}

static bool same_timetable(const struct omq_params *a, const struct omq_params *b) {
    return a->pace == b->pace && a->rate == b->rate && a->delay == b->delay && a->lead == b->lead &&
           a->packet == b->packet;
}

/* Drops whatever belonged to the route `before`, if the route is now another. */
static void follow_route(struct omq_mix_client *c, const struct omq_mix_route *before,
                         omq_time now) {
    bool new_entry = memcmp(before->entry_id, c->route.entry_id, OMQ_ID_LEN) != 0;
    bool new_matcher = memcmp(before->matcher_id, c->route.matcher_id, OMQ_ID_LEN) != 0;
    if (new_entry || !c->route.plan) {
        c->status.linked = false;
        c->dialling = true;
    }
    if (!c->route.plan)
        return;
    bool new_timetable = !same_timetable(&c->params, &c->route.plan->params);
    c->params = c->route.plan->params;
    if (new_entry || new_matcher || new_timetable) {
        omq_replies_abandon(c);
        omq_pace_start(c, now);
        c->quiet_since = now;
    }
}

void omq_mix_client_set_directory(struct omq_mix_client *c, const struct omq_directory *directory,
                                  omq_time now) {
    struct omq_mix_route before = c->route;
    omq_mix_route_resolve(&c->route, directory, now, c->config.rng);
    follow_route(c, &before, now);
}

static void fail_over(struct omq_mix_client *c, bool skip_cascade, omq_time now) {
    struct omq_mix_route before = c->route;
    omq_mix_route_advance(&c->route, skip_cascade);
    c->status.failovers += before.cascade != c->route.cascade || before.matcher != c->route.matcher;
    c->quiet_since = now;
    follow_route(c, &before, now);
}

/* A wrong clock explains a lack of replies, but not the lack of a link. */
static bool waits_for_clock(const struct omq_mix_client *c) {
    return c->status.clock_wrong && c->status.linked;
}

static omq_time failover_at(const struct omq_mix_client *c) {
    if (!c->route.plan || !c->transport_up || waits_for_clock(c))
        return OMQ_NEVER;
    return c->quiet_since + omq_mix_client_silence(c) + (c->dialling ? DIAL_ALLOWANCE : 0);
}

/* Neither a step of the clock nor a sleep of this machine is the cascade's fault, and neither
 * counts as warming up. */
static void follow_step(struct omq_mix_client *c, omq_time now) {
    c->quiet_since = now;
    c->status.outage_since = 0;
    if (c->warm_at != OMQ_NEVER)
        c->warm_at = c->warm_at > c->now ? now + (c->warm_at - c->now) : 0;
    if (c->status.last_reply > now)
        c->status.last_reply = 0;
    /* A reply to a request from before a long step would seem to have taken that long. */
    if (c->route.plan && (now < c->now || now - c->now > omq_mix_client_silence(c))) {
        omq_replies_abandon(c);
        omq_pace_start(c, now);
    }
}

static void set_time(struct omq_mix_client *c, omq_time now) {
    bool back = now + CLOCK_STEP < c->now;
    bool forward = c->now && now > c->now + CLOCK_STEP &&
                   omq_time_since(now, omq_mix_client_deadline(c)) > CLOCK_STEP;
    if (back || forward)
        follow_step(c, now);
    c->now = now;
}

void omq_mix_client_set_transport(struct omq_mix_client *c, bool up, omq_time now) {
    if (up && !c->transport_up) {
        c->quiet_since = now;
        c->dialling = !c->status.linked;
    }
    c->transport_up = up;
}

const struct omq_node *omq_mix_client_entry(const struct omq_mix_client *c) {
    return omq_mix_route_entry(&c->route);
}

void omq_mix_client_link_up(struct omq_mix_client *c, const uint8_t link[static OMQ_ID_LEN],
                            omq_time now) {
    if (!c->route.plan)
        return;
    set_time(c, now);
    memcpy(c->route.link, link, OMQ_ID_LEN);
    if (c->dialling)
        c->quiet_since = now;
    if (c->warm_at == OMQ_NEVER)
        c->warm_at = c->config.warm_up ? now + omq_rng_below(c->config.rng, c->config.warm_up) : 0;
    c->dialling = false;
    c->status.linked = true;
    omq_pace_start(c, now);
}

void omq_mix_client_link_down(struct omq_mix_client *c, omq_time now) {
    set_time(c, now);
    c->status.linked = c->dialling = false;
    c->status.outage_since = 0;
}

void omq_mix_client_turned_away(struct omq_mix_client *c, omq_time now) {
    omq_mix_client_link_down(c, now);
    if (c->route.plan)
        fail_over(c, true, now);
}

void omq_mix_client_compare_clock(struct omq_mix_client *c, omq_time asked, omq_time theirs,
                                  omq_time now) {
    omq_time ahead = omq_time_since(asked, theirs);
    omq_time behind = omq_time_min(omq_time_since(theirs, now), INT64_MAX);
    c->status.clock_offset = ahead ? (int64_t)ahead : -(int64_t)behind;
    /* Eager packets name no time, only an epoch. */
    omq_time margin =
        c->params.pace == OMQ_PACE_STEADY ? c->params.delay : omq_params_grace(&c->params);
    if (waits_for_clock(c))
        c->quiet_since = now;
    c->status.clock_wrong = OMQ_MAX(ahead, behind) > margin;
}

omq_time omq_mix_client_note_pong(struct omq_mix_client *c, omq_time asked, uint64_t crowd,
                                  omq_time now) {
    set_time(c, now);
    omq_time silence = omq_mix_client_silence(c);
    if (!c->route.plan || c->status.clock_wrong || omq_time_since(now, asked) > silence / 2) {
        c->status.outage_since = 0;
        return 0;
    }
    if (!c->status.outage_since || c->status.last_reply >= c->status.outage_since)
        c->status.outage_since = now;
    omq_time length = omq_time_since(now, c->status.outage_since);
    if (length < silence)
        return 0;
    uint64_t gateways =
        OMQ_MIN(crowd * c->route.plan->cascade_count, c->params.epoch / REFETCH_SPACING);
    return OMQ_MAX(omq_time_min(length / 4, LONGEST_REFETCH), gateways * REFETCH_SPACING);
}

enum omq_err omq_mix_client_receive(struct omq_mix_client *c, struct omq_bytes packet,
                                    omq_time now) {
    set_time(c, now);
    return packet.len > OMQ_MAX_PACKET ? OMQ_ERR_MALFORMED : omq_replies_take(c, packet, now);
}

bool omq_mix_client_poll(struct omq_mix_client *c, struct omq_bytes *packet, omq_time now) {
    const struct omq_directory *directory = c->route.directory;
    set_time(c, now);
    if (directory && omq_directory_plan(directory, now) != c->route.plan)
        omq_mix_client_set_directory(c, directory, now);
    if (c->outbox_woke && !c->sender.busy_since)
        c->sender.busy_since = now;
    c->outbox_woke = false;
    if (c->resumed) {
        c->resumed = false;
        omq_inbox_drain(&c->inbox);
    }
    omq_replies_settle(c, now);
    if (c->must_reopen || c->inbox.broken)
        omq_replies_reopen(c);
    if (now >= failover_at(c))
        fail_over(c, !c->status.linked, now);
    if (!c->status.linked || !omq_pace_next(c, now))
        return false;
    *packet = omq_buf_view(&c->packet);
    return true;
}

omq_time omq_mix_client_deadline(const struct omq_mix_client *c) {
    const struct omq_directory *directory = c->route.directory;
    omq_time first = omq_time_min(omq_heap_next(&c->pending_list.timers), failover_at(c));
    if (directory) {
        const struct omq_plan *last = &directory->plans[directory->plan_count - 1];
        omq_time change = last->start_epoch * last->params.epoch;
        if (change > c->now)
            first = omq_time_min(first, change);
    }
    if (c->status.linked)
        first = omq_time_min(first, omq_pace_deadline(c));
    return c->resumed ? 0 : first;
}

struct omq_mix_client_status omq_mix_client_status(const struct omq_mix_client *c, omq_time now) {
    struct omq_mix_client_status status = c->status;
    status.answering = status.linked && status.last_reply &&
                       omq_time_since(now, status.last_reply) < omq_mix_client_silence(c);
    status.subscribed = c->subscriptions.barriers.len == 0;
    status.warming_up = c->config.warm_up && now < c->warm_at;
    status.cascade = c->route.cascade;
    status.matcher = c->route.matcher;
    if (c->window.smoothed)
        status.round_trip = omq_params_round_trip(&c->params) + c->window.smoothed;
    status.lag = c->inbox.head - c->inbox.cursor.position;
    status.gaps = c->inbox.gaps;
    status.not_stored = c->sender.not_stored;
    return status;
}
