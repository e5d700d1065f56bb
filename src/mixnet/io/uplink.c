#include "mixnet/io/uplink.h"

#include "base/clock.h"
#include "crypto/random.h"
#include "mixnet/io/frame.h"
#include "net/link.h"
#include "net/timer.h"

#define FIRST_RETRY (50 * OMQ_MS)
#define LONGEST_RETRY (10 * OMQ_SECOND)
#define NOTHING OMQ_BYTES("", 0)

struct omq_uplink {
    struct omq_uplink_handler handler;
    struct omq_node to;
    bool is_gateway;
    struct omq_link_context *context;
    struct omq_watch *watch;
    struct omq_timer *timer; /* the next ping, or without a link the next attempt */
    struct omq_link *link;
    bool welcomed;
    uint8_t id[OMQ_ID_LEN];
    unsigned failures;
    size_t pings;   /* unanswered */
    omq_time asked; /* no later than the oldest of them, by omq_clock_elapsed */
    uint64_t crowd;
    struct omq_diag problem;
};

static void lost(struct omq_uplink *u, const struct omq_diag *why, bool no_room) {
    u->link = NULL;
    u->welcomed = false;
    u->pings = 0;
    u->problem = *why;
    omq_timer_after(u->timer, omq_backoff(u->failures++ / 2, FIRST_RETRY, LONGEST_RETRY));
    if (u->handler.down)
        u->handler.down(u->handler.ctx, no_room);
}

static void on_down(void *ctx, const struct omq_diag *why) {
    lost(ctx, why, false);
}

static void ping(struct omq_uplink *u) {
    if (u->pings == 0)
        u->asked = omq_clock_elapsed();
    u->pings += omq_link_send(u->link, OMQ_FRAME_PING, NOTHING) == OMQ_OK;
    omq_timer_after(u->timer, OMQ_PING_INTERVAL);
}

static void on_up(void *ctx) {
    struct omq_uplink *u = ctx;
    omq_rng_fill(omq_rng_system(), u->id, sizeof u->id);
    omq_link_send(u->link, OMQ_FRAME_HELLO, OMQ_BYTES(u->id, u->is_gateway ? sizeof u->id : 0));
}

static void on_frame(void *ctx, uint8_t type, struct omq_bytes body) {
    static const struct omq_diag full = {"it has no room for this link"};
    static const struct omq_diag confused = {"it broke the link protocol"};
    struct omq_uplink *u = ctx;
    if (u->welcomed && type == OMQ_FRAME_PACKET) {
        u->handler.packet(u->handler.ctx, body);
    } else if (u->pings > 0 && type == OMQ_FRAME_PONG && body.len == sizeof(omq_time) + 1) {
        u->crowd = (uint64_t)1 << OMQ_MIN(body.data[sizeof(omq_time)], 32);
        u->pings--;
        u->failures = 0;
        omq_time now = omq_clock_utc();
        omq_time asked = omq_time_since(now, omq_clock_elapsed() - u->asked);
        if (u->handler.clock)
            u->handler.clock(u->handler.ctx, asked, omq_load_u64(body.data));
    } else if (!u->welcomed && type == OMQ_FRAME_WELCOME && body.len == 0) {
        u->welcomed = true;
        ping(u);
        if (u->handler.up)
            u->handler.up(u->handler.ctx, u->id);
    } else {
        bool no_room = !u->welcomed && type == OMQ_FRAME_NO_ROOM;
        omq_link_close(u->link);
        lost(u, no_room ? &full : &confused, no_room);
    }
}

static void on_timer(void *ctx) {
    static const struct omq_link_handler handler = {
        .up = on_up, .frame = on_frame, .down = on_down};
    struct omq_uplink *u = ctx;
    if (u->link)
        ping(u);
    else
        u->link = omq_link_dial(u->context, u->to.address, u->to.identity, &handler, u);
}

static void on_transport(void *ctx, bool up) {
    struct omq_uplink *u = ctx;
    if (up && !u->link) {
        u->failures = 0;
        omq_timer_after(u->timer, 0);
    }
}

struct omq_uplink *omq_uplink_new(struct omq_transport *t, const uint8_t *seed,
                                  const struct omq_node *to,
                                  const struct omq_uplink_handler *handler) {
    struct omq_link_options options = {
        .protocol = OMQ_MIX_PROTOCOL,
        .seed = seed,
        .max_frame = OMQ_MAX_PACKET,
        .max_queue = seed ? OMQ_NODE_QUEUE : OMQ_GATEWAY_QUEUE,
        .silence = OMQ_MIX_LINK_SILENCE,
    };
    struct omq_uplink *u = omq_alloc(1, sizeof *u);
    *u = (struct omq_uplink){
        .handler = *handler,
        .to = *to,
        .is_gateway = !seed,
        .context = omq_link_context_new(t, &options),
        .watch = omq_transport_watch(t, on_transport, u),
        .timer = omq_timer_new(omq_transport_base(t), on_timer, u),
        .problem = {"still connecting"},
    };
    omq_timer_after(u->timer, 0);
    return u;
}

void omq_uplink_free(struct omq_uplink *u) {
    if (!u)
        return;
    omq_link_close(u->link);
    omq_link_context_free(u->context);
    omq_watch_free(u->watch);
    omq_timer_free(u->timer);
    free(u);
}

bool omq_uplink_leads_to(const struct omq_uplink *u, const struct omq_node *node) {
    return memcmp(u->to.identity, node->identity, sizeof node->identity) == 0 &&
           strcmp(u->to.address, node->address) == 0;
}

bool omq_uplink_send(struct omq_uplink *u, struct omq_bytes packet) {
    return u->welcomed && omq_link_send(u->link, OMQ_FRAME_PACKET, packet) == OMQ_OK;
}

uint64_t omq_uplink_crowd(const struct omq_uplink *u) {
    return u->welcomed ? u->crowd : 0;
}

const struct omq_diag *omq_uplink_problem(const struct omq_uplink *u) {
    return u->welcomed ? NULL : &u->problem;
}
