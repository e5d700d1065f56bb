/* onionmq as a stage: a world of one cascade, whose hooks report observations. */
#include <stdlib.h>

#include "lab/sim/stage.h"
#include "lab/sim/world.h"

struct product {
    struct omq_stage_config config;
    struct omq_world *world;
    struct omq_observation arrival; /* at a node that has yet to open it */
};

static struct omq_observation seen_by(struct product *p, struct omq_party party,
                                      enum omq_observation_kind kind) {
    struct omq_observation seen = {omq_world_event_queue(p->world)->now, kind};
    if (party.kind == OMQ_PARTY_GATEWAY)
        seen.gateway = (uint32_t)party.index;
    else
        seen.place = party.kind == OMQ_PARTY_MIX ? (uint32_t)party.index + 1 : OMQ_PLACE_MATCHER;
    return seen;
}

static void on_transit(void *ctx, const struct omq_transit *transit, struct omq_fate *fate) {
    struct product *p = ctx;
    struct omq_observation seen = seen_by(p, transit->from, OMQ_SAW_SEND);
    seen.reply = transit->reply;
    omq_observer_packet(p->config.observer, seen, transit->packet);
    if ((transit->reply ? transit->to : transit->from).kind == OMQ_PARTY_GATEWAY)
        p->config.meddle(p->config.observer.ctx, transit, fate);
}

static void on_arrived(void *ctx, const struct omq_transit *transit) {
    struct product *p = ctx;
    p->arrival = seen_by(p, transit->to, OMQ_SAW_ARRIVAL);
    p->arrival.reply = transit->reply;
    p->arrival.size = (uint32_t)transit->packet.len;
    p->arrival.mark = omq_packet_mark(transit->packet.data);
    if (transit->to.kind != OMQ_PARTY_MIX)
        p->config.observer.see(p->config.observer.ctx, &p->arrival);
}

static void on_opened(void *ctx, struct omq_party node, struct omq_bytes packet) {
    struct product *p = ctx;
    p->arrival.name = omq_packet_mark(packet.data);
    if (node.kind == OMQ_PARTY_MIX)
        p->config.observer.see(p->config.observer.ctx, &p->arrival);
}

static void on_link(void *ctx, size_t gateway, bool up) {
    struct product *p = ctx;
    struct omq_observation seen =
        seen_by(p, OMQ_GATEWAY(gateway), up ? OMQ_SAW_LINK_UP : OMQ_SAW_LINK_DOWN);
    p->config.observer.see(p->config.observer.ctx, &seen);
}

static void on_request(void *ctx, size_t matcher, const struct omq_request *request) {
    struct product *p = ctx;
    omq_observer_request(p->config.observer, seen_by(p, OMQ_MATCHER(matcher), OMQ_SAW_REQUEST),
                         request);
}

static void on_reply(void *ctx, size_t matcher, const struct omq_request *request,
                     const struct omq_reply *reply, size_t len) {
    struct product *p = ctx;
    omq_observer_reply(p->config.observer, seen_by(p, OMQ_MATCHER(matcher), OMQ_SAW_REPLY), request,
                       reply, len);
}

static void on_deliver(void *ctx, size_t gateway, struct omq_cursor at, struct omq_bytes event) {
    struct product *p = ctx;
    (void)at;
    omq_observer_delivery(p->config.observer, seen_by(p, OMQ_GATEWAY(gateway), OMQ_SAW_DELIVERY),
                          event);
}

static struct omq_world *world_of(void *ctx) {
    return ((struct product *)ctx)->world;
}

static void subscribe(void *ctx, size_t gateway, struct omq_bytes query) {
    omq_world_subscribe(world_of(ctx), gateway, query);
}

static void set_online(void *ctx, size_t gateway, bool online) {
    (online ? omq_world_start : omq_world_stop)(world_of(ctx), OMQ_GATEWAY(gateway));
}

static void publish(void *ctx, size_t gateway, struct omq_bytes event) {
    omq_world_publish(world_of(ctx), gateway, event);
}

static void inject(void *ctx, struct omq_bytes event) {
    omq_world_inject(world_of(ctx), event);
}

static void free_product(void *ctx) {
    omq_world_free(world_of(ctx));
    free(ctx);
}

struct omq_stage omq_stage_product(const struct omq_stage_config *config) {
    struct product *p = omq_alloc(1, sizeof *p);
    struct omq_world_config world = omq_world_defaults(config->design->params.pace);
    p->config = *config;
    world.seed = config->seed;
    world.suite = config->suite;
    world.params = config->design->params;
    world.links = config->design->links;
    world.warm_up = config->design->warm_up;
    world.gateways = config->gateways;
    world.tags = config->packets;
    /* Everyone shares one space here, so that space may have all that the matcher has. */
    world.limits.space_log = world.limits.log_size;
    world.limits.space_soft = world.limits.soft_size;
    world.limits.space_subscriptions = UINT32_MAX;
    world.hooks = (struct omq_world_hooks){p,       on_transit, on_arrived, on_opened,
                                           on_link, on_request, on_reply,   on_deliver};
    p->world = omq_world_new(&world);
    return (struct omq_stage){
        p,           omq_world_event_queue(p->world), subscribe, set_online, publish, inject, NULL,
        free_product};
}
