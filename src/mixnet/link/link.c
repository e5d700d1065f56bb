#include "mixnet/link/link.h"

#include "base/deque.h"
#include "mixnet/link/pace.h"

#define MIN_SILENCE (5 * OMQ_SECOND)
#define DIAL_ALLOWANCE (30 * OMQ_SECOND) /* a first circuit to an onion can take this long */
#define CLOCK_STEP OMQ_SECOND
#define LONGEST_REFETCH (2 * OMQ_MINUTE)
#define REFETCH_SPACING (20 * OMQ_MS) /* for each gateway of the network */

struct omq_mix_link {
    struct omq_mix_link_config config;
    struct omq_mix_route route;
    struct omq_params params; /* of the route's plan */
    struct omq_pending_list pending;
    struct omq_window window;
    struct omq_slots slots;
    struct omq_deque users;
    size_t turns[2], cover_turn; /* among the users: for each slot, and for no-ops */

    bool transport_up;
    bool dialling;         /* no attempt to reach this entry mix has ended yet */
    omq_time now;          /* the last time that we were told */
    omq_time quiet_since;  /* for failover */
    omq_time outage_since; /* the first timely pong since the last reply, or 0 */
    omq_time warm_at;      /* OMQ_NEVER until the first connection */
    struct omq_buf packet;
    struct omq_mix_status status;
};

#define EACH_USER(l, user) for (size_t i = 0; ((user) = omq_deque_at(&(l)->users, i)); i++)

struct omq_mix_link *omq_mix_link_new(const struct omq_mix_link_config *config) {
    struct omq_mix_link *l = omq_alloc(1, sizeof *l);
    *l = (struct omq_mix_link){*config, .dialling = true, .warm_at = OMQ_NEVER};
    memcpy(l->route.entry_id, config->entry, OMQ_ID_LEN);
    omq_window_reset(&l->window);
    return l;
}

void omq_mix_link_free(struct omq_mix_link *l) {
    if (!l)
        return;
    omq_pending_list_clear(&l->pending);
    omq_deque_free(&l->users);
    omq_buf_free(&l->packet);
    omq_wipe_free(l, sizeof *l);
}

void omq_mix_link_add(struct omq_mix_link *l, const struct omq_mix_link_user *user) {
    omq_deque_push(&l->users, (void *)user);
    omq_mix_link_wake(l);
}

void omq_mix_link_disown(struct omq_mix_link *l, const struct omq_mix_link_user *user) {
    omq_pending_list_disown(&l->pending, user);
}

void omq_mix_link_remove(struct omq_mix_link *l, const struct omq_mix_link_user *user) {
    omq_mix_link_disown(l, user);
    for (size_t left = l->users.len; left > 0; left--) {
        void *other = omq_deque_pop(&l->users);
        if (other != user)
            omq_deque_push(&l->users, other);
    }
}

void omq_mix_link_wake(struct omq_mix_link *l) {
    omq_wake(l->config.waker);
}

const struct omq_params *omq_mix_link_params(const struct omq_mix_link *l) {
    return &l->params;
}

const struct omq_window *omq_mix_link_window(const struct omq_mix_link *l) {
    return &l->window;
}

/* --- The route --- */

static void restart(struct omq_mix_link *l, omq_time now) {
    const struct omq_mix_link_user *user;
    omq_pending_list_clear(&l->pending);
    omq_window_reset(&l->window);
    omq_slots_start(&l->slots, &l->params, now);
    EACH_USER(l, user)
    user->restart(user->ctx);
}

omq_time omq_mix_link_silence(const struct omq_mix_link *l) {
    omq_time round_trip = omq_params_round_trip(&l->params) + l->window.smoothed;
    omq_time wait_for_round = l->params.rate > 0 ? omq_params_period(&l->params) : 0;
    return OMQ_MAX(MIN_SILENCE, 5 * round_trip) + wait_for_round;
}

static bool same_timetable(const struct omq_params *a, const struct omq_params *b) {
    return a->pace == b->pace && a->rate == b->rate && a->delay == b->delay && a->lead == b->lead &&
           a->packet == b->packet;
}

/* Drops whatever belonged to the route `before`, if the route is now another. */
static void follow_route(struct omq_mix_link *l, const struct omq_mix_route *before, omq_time now) {
    bool new_entry = memcmp(before->entry_id, l->route.entry_id, OMQ_ID_LEN) != 0;
    bool new_matcher = memcmp(before->matcher_id, l->route.matcher_id, OMQ_ID_LEN) != 0;
    if (new_entry || !l->route.plan) {
        l->status.linked = false;
        l->dialling = true;
    }
    if (!l->route.plan)
        return;
    bool new_timetable = !same_timetable(&l->params, &l->route.plan->params);
    l->params = l->route.plan->params;
    if (new_entry || new_matcher || new_timetable) {
        restart(l, now);
        l->quiet_since = now;
    }
}

void omq_mix_link_set_directory(struct omq_mix_link *l, const struct omq_directory *directory,
                                omq_time now) {
    struct omq_mix_route before = l->route;
    omq_mix_route_resolve(&l->route, directory, now, l->config.rng);
    follow_route(l, &before, now);
}

static void fail_over(struct omq_mix_link *l, bool skip_cascade, omq_time now) {
    struct omq_mix_route before = l->route;
    omq_mix_route_advance(&l->route, skip_cascade);
    l->status.failovers += before.cascade != l->route.cascade || before.matcher != l->route.matcher;
    l->quiet_since = now;
    follow_route(l, &before, now);
}

/* A wrong clock explains a lack of replies, but not the lack of a link. */
static bool waits_for_clock(const struct omq_mix_link *l) {
    return l->status.clock_wrong && l->status.linked;
}

static omq_time failover_at(const struct omq_mix_link *l) {
    if (!l->route.plan || !l->transport_up || waits_for_clock(l))
        return OMQ_NEVER;
    return l->quiet_since + omq_mix_link_silence(l) + (l->dialling ? DIAL_ALLOWANCE : 0);
}

/* Neither a step of the clock nor a sleep of this machine is the cascade's fault, and neither
 * counts as warming up. */
static void follow_step(struct omq_mix_link *l, omq_time now) {
    l->quiet_since = now;
    l->outage_since = 0;
    if (l->warm_at != OMQ_NEVER)
        l->warm_at = l->warm_at > l->now ? now + (l->warm_at - l->now) : 0;
    if (l->status.last_reply > now)
        l->status.last_reply = 0;
    /* A reply to a request from before a long step would seem to have taken that long. */
    if (l->route.plan && (now < l->now || now - l->now > omq_mix_link_silence(l))) {
        restart(l, now);
    }
}

static void set_time(struct omq_mix_link *l, omq_time now) {
    bool back = now + CLOCK_STEP < l->now;
    bool forward = l->now && now > l->now + CLOCK_STEP &&
                   omq_time_since(now, omq_mix_link_deadline(l)) > CLOCK_STEP;
    if (back || forward)
        follow_step(l, now);
    l->now = now;
}

void omq_mix_link_set_transport(struct omq_mix_link *l, bool up, omq_time now) {
    if (up && !l->transport_up) {
        l->quiet_since = now;
        l->dialling = !l->status.linked;
    }
    l->transport_up = up;
}

const struct omq_node *omq_mix_link_entry(const struct omq_mix_link *l) {
    return omq_mix_route_entry(&l->route);
}

void omq_mix_link_up(struct omq_mix_link *l, const uint8_t link[static OMQ_ID_LEN], omq_time now) {
    if (!l->route.plan)
        return;
    set_time(l, now);
    memcpy(l->route.link, link, OMQ_ID_LEN);
    if (l->dialling)
        l->quiet_since = now;
    if (l->warm_at == OMQ_NEVER)
        l->warm_at = l->config.warm_up ? now + omq_rng_below(l->config.rng, l->config.warm_up) : 0;
    l->dialling = false;
    l->status.linked = true;
    omq_slots_start(&l->slots, &l->params, now);
}

void omq_mix_link_down(struct omq_mix_link *l, omq_time now) {
    set_time(l, now);
    l->status.linked = l->dialling = false;
    l->outage_since = 0;
}

void omq_mix_link_turned_away(struct omq_mix_link *l, omq_time now) {
    omq_mix_link_down(l, now);
    if (l->route.plan)
        fail_over(l, true, now);
}

void omq_mix_link_compare_clock(struct omq_mix_link *l, omq_time asked, omq_time theirs,
                                omq_time now) {
    omq_time ahead = omq_time_since(asked, theirs);
    omq_time behind = omq_time_min(omq_time_since(theirs, now), INT64_MAX);
    l->status.clock_offset = ahead ? (int64_t)ahead : -(int64_t)behind;
    /* Eager packets name no time, only an epoch. */
    omq_time margin =
        l->params.pace == OMQ_PACE_STEADY ? l->params.delay : omq_params_grace(&l->params);
    if (waits_for_clock(l))
        l->quiet_since = now;
    l->status.clock_wrong = OMQ_MAX(ahead, behind) > margin;
}

omq_time omq_mix_link_note_pong(struct omq_mix_link *l, omq_time asked, uint64_t crowd,
                                omq_time now) {
    set_time(l, now);
    omq_time silence = omq_mix_link_silence(l);
    if (!l->route.plan || l->status.clock_wrong || omq_time_since(now, asked) > silence / 2) {
        l->outage_since = 0;
        return 0;
    }
    if (!l->outage_since || l->status.last_reply >= l->outage_since)
        l->outage_since = now;
    omq_time length = omq_time_since(now, l->outage_since);
    if (length < silence)
        return 0;
    uint64_t gateways =
        OMQ_MIN(crowd * l->route.plan->cascade_count, l->params.epoch / REFETCH_SPACING);
    return OMQ_MAX(omq_time_min(length / 4, LONGEST_REFETCH), gateways * REFETCH_SPACING);
}

/* --- Requests --- */

static bool is_steady(const struct omq_mix_link *l) {
    return l->params.pace == OMQ_PACE_STEADY;
}

static bool may_speak(const struct omq_mix_link *l, omq_time now) {
    return now >= l->warm_at && !l->status.clock_wrong;
}

static omq_time due_at(const struct omq_mix_link *l, const struct omq_pending_request *pending) {
    if (is_steady(l))
        return pending->sent_at + omq_params_lag(&l->params) * omq_params_period(&l->params) -
               l->params.lead;
    omq_time hold = pending->kind == OMQ_REQUEST_FETCH     ? omq_fetch_hold(&l->params)
                    : pending->kind == OMQ_REQUEST_PUBLISH ? OMQ_COMMIT_HOLD
                                                           : 0;
    return pending->sent_at + pending->planned + hold + omq_window_timeout(&l->window);
}

static bool write_request(struct omq_mix_link *l, enum omq_slot slot, struct omq_request *request,
                          struct omq_pending_request *pending) {
    bool whole = !is_steady(l) && omq_window_is_busy(&l->window, l->now);
    for (size_t tries = 0; tries < l->users.len; tries++) {
        const struct omq_mix_link_user *user =
            omq_deque_at(&l->users, l->turns[slot]++ % l->users.len);
        pending->user = user;
        if (user->write(user->ctx, whole, request, pending))
            return true;
    }
    return false;
}

/* Sends a real request if `real` allows and there is one, or else a no-op if `cover` asks. */
static bool send_in(struct omq_mix_link *l, enum omq_slot slot, omq_time start, bool real,
                    bool cover) {
    struct omq_request request = {0};
    struct omq_pending_request pending = {.fetch_slot = slot == OMQ_SLOT_FETCH, .sent_at = start};
    if (!real && !cover)
        return false;
    l->status.keys_missing = !omq_mix_route_has_keys(&l->route, start);
    if (l->status.keys_missing)
        return false;
    real = real && write_request(l, slot, &request, &pending);
    if (!real && !cover)
        return false;
    if (!real && l->users.len > 0)
        pending.user = omq_deque_at(&l->users, l->cover_turn++ % l->users.len);
    pending.kind = request.kind;
    l->packet.len = 0;
    enum omq_err err = omq_mix_route_wrap(&l->route, l->config.suite, l->config.rng, start,
                                          &request, &pending, &l->packet);
    /* A node with an unusable key makes this a lost request, and in the end a silent cascade. */
    omq_pending_list_add(&l->pending, omq_dup(&pending, sizeof pending), due_at(l, &pending));
    omq_window_sent(&l->window, &pending);
    omq_wipe(&pending, sizeof pending);
    l->slots.used[slot] = real;
    ++*(real ? &l->status.real_sent : &l->status.cover_sent);
    return err == OMQ_OK;
}

static bool tick(struct omq_mix_link *l, enum omq_slot slot, omq_time now) {
    omq_time start;
    if (!omq_slots_take(&l->slots, &l->params, slot, now, &start))
        return false;
    if (is_steady(l))
        return send_in(l, slot, start, may_speak(l, now), true);
    bool idle = !l->slots.used[slot];
    l->slots.used[slot] = false;
    return send_in(l, slot, now, false, idle);
}

static bool send_next(struct omq_mix_link *l, omq_time now) {
    if (!is_steady(l) && may_speak(l, now) &&
        (send_in(l, OMQ_SLOT_FETCH, now, true, false) ||
         send_in(l, OMQ_SLOT_PUBLISH, now, omq_window_may_publish(&l->window, now), false)))
        return true;
    return tick(l, OMQ_SLOT_FETCH, now) || tick(l, OMQ_SLOT_PUBLISH, now);
}

static omq_time sooner(const struct omq_mix_link *l, omq_time first, omq_time other) {
    return other > l->now ? omq_time_min(first, other) : first;
}

static omq_time send_at(const struct omq_mix_link *l) {
    const struct omq_mix_link_user *user;
    omq_time first = omq_slots_deadline(&l->slots, &l->params);
    if (is_steady(l))
        return first;
    EACH_USER(l, user)
    first = sooner(l, first, user->fetch_at(user->ctx));
    first = sooner(l, sooner(l, first, l->window.resume_at), l->window.gather_until);
    return sooner(l, first, l->warm_at);
}

/* --- Replies --- */

static void settle(struct omq_mix_link *l, struct omq_pending_request *pending, omq_time now) {
    l->status.lost += !pending->replied;
    omq_window_settle(&l->window, pending, now);
    if (pending->user)
        pending->user->settle(pending->user->ctx, pending, now);
    pending->settled = true;
}

enum omq_err omq_mix_link_receive(struct omq_mix_link *l, struct omq_bytes packet, omq_time now) {
    struct omq_pending_request *pending;
    struct omq_reply reply;
    set_time(l, now);
    if (packet.len > OMQ_MAX_PACKET)
        return OMQ_ERR_MALFORMED;
    l->packet.len = 0;
    omq_buf_put(&l->packet, packet.data, packet.len);
    enum omq_err err =
        omq_pending_list_open(&l->pending, l->config.suite, &l->packet, &pending, &reply);
    if (err)
        return err;
    l->quiet_since = l->status.last_reply = now;
    l->status.replies++;
    l->status.late += is_steady(l) && (reply.late || pending->overdue);
    if (is_steady(l) || pending->kind != OMQ_REQUEST_FETCH)
        omq_window_measure(&l->window, omq_time_since(now, pending->sent_at + pending->planned));
    if (pending->user)
        pending->user->receive(pending->user->ctx, pending, &reply);
    if (!is_steady(l) || pending->overdue)
        settle(l, pending, now);
    return OMQ_OK;
}

bool omq_mix_link_poll(struct omq_mix_link *l, struct omq_bytes *packet, omq_time now) {
    const struct omq_directory *directory = l->route.directory;
    const struct omq_mix_link_user *user;
    set_time(l, now);
    if (directory && omq_directory_plan(directory, now) != l->route.plan)
        omq_mix_link_set_directory(l, directory, now);
    for (struct omq_pending_request *pending; (pending = omq_pending_list_due(&l->pending, now));)
        if (!pending->settled)
            settle(l, pending, now);
    EACH_USER(l, user)
    user->work(user->ctx, now);
    if (now >= failover_at(l))
        fail_over(l, !l->status.linked, now);
    if (!l->status.linked || !send_next(l, now))
        return false;
    *packet = omq_buf_view(&l->packet);
    return true;
}

omq_time omq_mix_link_deadline(const struct omq_mix_link *l) {
    const struct omq_directory *directory = l->route.directory;
    omq_time first = omq_time_min(omq_heap_next(&l->pending.timers), failover_at(l));
    if (directory) {
        const struct omq_plan *last = &directory->plans[directory->plan_count - 1];
        first = sooner(l, first, last->start_epoch * last->params.epoch);
    }
    return l->status.linked ? omq_time_min(first, send_at(l)) : first;
}

struct omq_mix_status omq_mix_link_status(const struct omq_mix_link *l, omq_time now) {
    struct omq_mix_status status = l->status;
    status.answering = status.linked && status.last_reply &&
                       omq_time_since(now, status.last_reply) < omq_mix_link_silence(l);
    status.warming_up = l->config.warm_up && now < l->warm_at;
    status.cascade = l->route.cascade;
    status.matcher = l->route.matcher;
    if (l->window.smoothed)
        status.round_trip = omq_params_round_trip(&l->params) + l->window.smoothed;
    return status;
}
