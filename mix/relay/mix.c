/* The mix role: drives src/mixnet/mix with real links and timers. */
#include "mixnet/mix/mix.h"

#include "base/clock.h"
#include "mix/relay/meter.h"
#include "mix/relay/relay.h"
#include "mix/report.h"
#include "mixnet/io/link_listener.h"
#include "mixnet/io/uplink.h"
#include "mixnet/mix/routing.h"
#include "net/timer.h"

/* The next mix, or one of the cascade's matchers. */
struct successor {
    struct mix *mix;
    uint8_t id[OMQ_ID_LEN];
    struct omq_uplink *uplink;
};

struct mix {
    struct omq_relay relay;
    struct omq_mix *core; /* NULL until there is a plan */
    struct omq_link_listener *listener;
    struct omq_timer *release, *review;

    struct omq_mix_routing routing;
    struct successor *after[OMQ_CASCADE_MAX_MATCHERS];
    size_t after_count;

    struct omq_meter meter;
    bool draining;
};

static bool is_entry(const struct mix *m) {
    return m->routing.position == 1;
}

static struct successor *find_after(const struct mix *m, const uint8_t *id) {
    for (size_t i = 0; i < m->after_count; i++)
        if (memcmp(m->after[i]->id, id, OMQ_ID_LEN) == 0)
            return m->after[i];
    return NULL;
}

static size_t link_count(const struct mix *m) {
    return omq_link_listener_count(m->listener, OMQ_PEER_GATEWAY);
}

static void review(void *ctx) {
    struct mix *m = ctx;
    const struct omq_server_config *config = m->relay.context->config;
    omq_time now = omq_clock_monotonic();
    omq_meter_update(&m->meter, m->relay.accepted + m->relay.refused, now);
    struct omq_entry_admission_limits limits = {m->meter.rate, config->mix.wait,
                                                (double)config->node.max_rate,
                                                (double)config->mix.link_rate};
    omq_entry_admission_update(m->routing.admission, &m->relay.plan->params, &limits, link_count(m),
                               now);
    omq_timer_after(m->review, OMQ_SECOND);
}

static struct omq_origin origin_of(const struct omq_peer *peer) {
    struct omq_origin origin = {peer->kind == OMQ_PEER_GATEWAY ? OMQ_FROM_GATEWAY
                                                               : OMQ_FROM_BEFORE};
    memcpy(origin.id, peer->id, OMQ_ID_LEN);
    return origin;
}

static bool on_hello(void *ctx, const struct omq_peer *peer) {
    struct mix *m = ctx;
    struct omq_origin from = origin_of(peer);
    return !m->draining &&
           omq_mix_routing_welcome(&m->routing, &from, link_count(m), omq_clock_monotonic());
}

static void on_request(void *ctx, const struct omq_peer *peer, struct omq_bytes packet) {
    struct mix *m = ctx;
    struct omq_origin from = origin_of(peer);
    if (m->draining) {
        m->relay.dropped++;
        return;
    }
    enum omq_err err = omq_mix_routing_take(&m->routing, &from, omq_clock_monotonic());
    m->relay.refused += err == OMQ_ERR_DENIED;
    /* The link's id goes no further: a mix must forget which link a packet came by. */
    if (err == OMQ_OK)
        omq_relay_receive(&m->relay, &(struct omq_origin){from.side}, packet);
}

static void on_reply(void *ctx, struct omq_bytes packet) {
    struct successor *successor = ctx;
    omq_relay_receive(&successor->mix->relay, &(struct omq_origin){OMQ_FROM_AFTER}, packet);
}

static enum omq_err accept_packet(void *ctx, const struct omq_opened *opened, omq_time now) {
    struct mix *m = ctx;
    if (!omq_mix_routing_allows(&m->routing, &opened->origin, &opened->unwrapped.route))
        return OMQ_ERR_DENIED;
    omq_relay_record_arrival(&m->relay, (uint32_t)m->routing.position, opened, now);
    return omq_mix_accept(m->core, &opened->unwrapped, opened->packet, now);
}

static bool send_packet(struct mix *m, const struct omq_outgoing *out) {
    if (out->command == OMQ_ROUTE_FORWARD) {
        struct successor *successor = find_after(m, out->next);
        return successor && omq_uplink_send(successor->uplink, out->packet);
    }
    struct omq_peer to = {out->command == OMQ_ROUTE_DELIVER ? OMQ_PEER_GATEWAY : OMQ_PEER_NODE};
    memcpy(to.id, out->next, OMQ_ID_LEN);
    return omq_link_listener_send(m->listener, &to, out->packet);
}

static void release_due(void *ctx) {
    struct mix *m = ctx;
    struct omq_outgoing out;
    omq_time now = omq_clock_utc();
    while (omq_mix_poll(m->core, &out, now)) {
        omq_relay_record_send(&m->relay, (uint32_t)m->routing.position, &out, now);
        m->relay.dropped += !send_packet(m, &out);
    }
    omq_timer_at(m->release, omq_mix_deadline(m->core));
}

static void free_successors(struct successor **successors, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (successors[i])
            omq_uplink_free(successors[i]->uplink);
        free(successors[i]);
    }
}

/* Takes over the link to a node from the old successors, or else dials it. */
static struct successor *link_to(struct mix *m, const struct omq_node *node, struct successor **old,
                                 size_t old_count) {
    for (size_t i = 0; i < old_count; i++) {
        struct successor *kept = old[i];
        if (kept && omq_uplink_leads_to(kept->uplink, node)) {
            old[i] = NULL;
            return kept;
        }
    }
    const struct omq_role_context *context = m->relay.context;
    struct successor *successor = omq_alloc(1, sizeof *successor);
    successor->mix = m;
    memcpy(successor->id, node->id, OMQ_ID_LEN);
    successor->uplink =
        omq_uplink_new(context->transport, context->site->identity.seed, node,
                       &(struct omq_uplink_handler){.ctx = successor, .packet = on_reply});
    return successor;
}

static void link_successors(struct mix *m) {
    struct successor *old[OMQ_CASCADE_MAX_MATCHERS];
    size_t old_count = m->after_count;
    memcpy(old, m->after, sizeof old);
    m->after_count = m->routing.after_count;
    for (size_t i = 0; i < m->after_count; i++)
        m->after[i] = link_to(m, m->routing.after[i], old, old_count);
    free_successors(old, old_count);
}

static void on_plan(void *ctx) {
    struct mix *m = ctx;
    struct omq_hop hop = omq_relay_hop(&m->relay);
    if (!m->core)
        m->core = omq_mix_new(&hop, m->relay.context->config->mix.queue);
    omq_mix_set_params(m->core, &hop.params);
    struct omq_peer old_before = {OMQ_PEER_NODE};
    memcpy(old_before.id, m->routing.before, OMQ_ID_LEN);
    omq_mix_routing_plan(&m->routing, m->relay.directory, m->relay.plan, m->relay.me);
    link_successors(m);
    if (!omq_mix_routing_is_before(&m->routing, old_before.id))
        omq_link_listener_drop(m->listener, &old_before);
    review(m);
}

static enum omq_err start(void **self, const struct omq_role_context *context, int fd,
                          struct omq_diag *diag) {
    struct event_base *base = omq_transport_base(context->transport);
    struct mix *m = *self = omq_alloc(1, sizeof *m);
    m->routing.admission = omq_entry_admission_new();
    m->release = omq_timer_new(base, release_due, m);
    m->review = omq_timer_new(base, review, m);
    m->listener = omq_link_listener_new(
        context->transport, fd, context->site->identity.seed,
        &(struct omq_link_listener_handler){.ctx = m, .admit = on_hello, .packet = on_request});
    enum omq_err err = omq_relay_start(
        &m->relay, context,
        &(struct omq_relay_handler){
            .ctx = m, .planned = on_plan, .accept = accept_packet, .poll = release_due},
        diag);
    if (err == OMQ_OK)
        omq_meter_start(&m->meter, m->relay.workers, omq_clock_monotonic());
    return err;
}

static enum omq_err reload(void *self, struct omq_diag *diag) {
    struct mix *m = self;
    (void)diag;
    if (m->core)
        review(m);
    return OMQ_OK;
}

static size_t successors_up(const struct mix *m) {
    size_t up = 0;
    for (size_t i = 0; i < m->after_count; i++)
        up += !omq_uplink_problem(m->after[i]->uplink);
    return up;
}

static bool ready(void *self, struct omq_diag *why) {
    const struct mix *m = self;
    if (!omq_relay_ready(&m->relay, why))
        return false;
    if (m->routing.position == 0)
        return omq_relay_explain_spare(&m->relay, why);
    if (successors_up(m) == 0)
        return OMQ_FAIL(why, false, "check that node's status", "no link to the next node: %s",
                        omq_uplink_problem(m->after[0]->uplink)->cause);
    if (!is_entry(m) && omq_link_listener_count(m->listener, OMQ_PEER_NODE) == 0)
        return OMQ_FAIL(why, false, "check that mix's status", "no link from the previous mix");
    if (is_entry(m) && omq_entry_admission_capacity(m->routing.admission) == 0)
        return OMQ_FAIL(why, false, "raise node.max_rate or mix.wait",
                        "this entry mix has no capacity for even one gateway");
    return true;
}

static void describe(void *self, json_t *status) {
    const struct mix *m = self;
    struct omq_mix_stats stats = m->core ? omq_mix_stats(m->core) : (struct omq_mix_stats){0};
    json_t *mix = json_object();
    omq_relay_describe(&m->relay, stats.late, status);
    if (m->routing.position > 0) {
        omq_json_count(mix, "cascade", m->routing.cascade);
        omq_json_count(mix, "position", m->routing.position);
    }
    omq_json_count(mix, "next_links", successors_up(m));
    omq_json_count(mix, "queued_bytes", stats.queued_bytes);
    omq_json_count(mix, "service_rate", (uint64_t)m->meter.rate);
    if (is_entry(m)) {
        omq_json_count(mix, "links", link_count(m));
        omq_json_count(mix, "link_capacity", omq_entry_admission_capacity(m->routing.admission));
        omq_json_count(mix, "turned_away", m->routing.turned_away);
        omq_json_count(mix, "over_rate", m->routing.over_rate);
    }
    json_object_set_new(status, "mix", mix);
}

/* Packets still leave at their own times: a flush would show their order. */
static bool drain(void *self) {
    struct mix *m = self;
    m->draining = true;
    return omq_unwrap_pool_is_idle(m->relay.unwrap_pool) &&
           (!m->core || omq_mix_deadline(m->core) == OMQ_NEVER);
}

static void mix_free(void *self) {
    struct mix *m = self;
    free_successors(m->after, m->after_count);
    omq_link_listener_free(m->listener);
    omq_mix_free(m->core);
    omq_relay_stop(&m->relay);
    omq_entry_admission_free(m->routing.admission);
    omq_timer_free(m->release);
    omq_timer_free(m->review);
    free(m);
}

const struct omq_role_ops omq_mix_role = {.start = start,
                                          .reload = reload,
                                          .ready = ready,
                                          .describe = describe,
                                          .drain = drain,
                                          .free = mix_free};
