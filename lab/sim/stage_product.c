/* onionmq as a stage: a space's members on a world of one cascade, whose hooks report observations.
 *
 * What the matcher sees is reported under the lab's numbers for topics and events. An attacker is
 * thus granted the link between a topic's tokens before and after a rotation. */

#include "lab/sim/members.h"
#include "lab/sim/stage.h"
#include "lab/sim/world.h"

struct product {
    struct omq_stage_config config;
    struct omq_world *world;
    struct omq_members *members;
};

static void on_transit(void *ctx, const struct omq_transit *transit, struct omq_fate *fate) {
    struct product *p = ctx;
    struct omq_transit shown = *transit;
    struct omq_frame frame;
    if ((transit->type != OMQ_FRAME_REQUEST && transit->type != OMQ_FRAME_REPLY) ||
        (transit->reply ? transit->to : transit->from).kind != OMQ_PARTY_GATEWAY ||
        omq_frame_parse(&frame, transit->packet) != OMQ_OK)
        return;
    shown.round = frame.round;
    p->config.meddle(p->config.observer.ctx, &shown, fate);
}

/* Leaves out the tokens that every event has, and the rekeyer's topics. */
static void see_translated(void *ctx, const struct omq_observation *observation) {
    const struct product *p = ctx;
    struct omq_observation seen = *observation;
    bool is_event = seen.kind == OMQ_SAW_EVENT;
    if ((is_event || seen.kind == OMQ_SAW_SUBSCRIPTION) &&
        !omq_members_translate(p->members, &seen.value))
        return;
    if (!is_event || omq_members_translate(p->members, &seen.mark))
        p->config.observer.see(p->config.observer.ctx, &seen);
}

static void on_delivered(void *ctx, size_t gateway, uint64_t id) {
    struct product *p = ctx;
    struct omq_observation seen = {omq_world_event_queue(p->world)->now, OMQ_SAW_DELIVERY,
                                   .gateway = (uint32_t)gateway, .mark = id};
    p->config.observer.see(p->config.observer.ctx, &seen);
}

static void subscribe(void *ctx, size_t gateway, uint64_t topic) {
    omq_members_subscribe(((struct product *)ctx)->members, gateway, topic);
}

static void set_online(void *ctx, size_t gateway, bool online) {
    struct product *p = ctx;
    if (online) {
        const uint8_t *space = omq_members_space(p->members, gateway)->id;
        struct omq_network_user user = omq_members_open(p->members, gateway);
        omq_members_start(p->members, gateway,
                          omq_world_start_gateway(p->world, gateway, space, &user));
    } else {
        omq_members_stop(p->members, gateway);
        omq_world_stop(p->world, OMQ_GATEWAY(gateway));
        omq_members_close(p->members, gateway);
    }
}

static void publish(void *ctx, size_t gateway, struct omq_app_event event) {
    omq_members_publish(((struct product *)ctx)->members, gateway, event);
}

static void inject(void *ctx, struct omq_app_event event) {
    struct product *p = ctx;
    struct omq_buf sealed = {0};
    omq_members_seal(p->members, &sealed, event);
    omq_world_inject(p->world, omq_members_space(p->members, 0)->id, omq_buf_view(&sealed));
    omq_buf_free(&sealed);
}

static void ignore(void *ctx, const struct omq_observation *observation) {
    (void)ctx, (void)observation;
}

/* The links that end here are no part of the trial. */
static void free_product(void *ctx) {
    struct product *p = ctx;
    p->config.observer.see = ignore;
    for (size_t g = 0; g < p->config.gateways; g++)
        set_online(p, g, false);
    omq_members_free(p->members);
    omq_world_free(p->world);
    free(p);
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
    world.light = config->design->light;
    /* Everyone shares one space here, so that space may have all that the matcher has. */
    world.limits.space_log = world.limits.log_size;
    world.limits.space_soft = world.limits.soft_size;
    world.limits.space_subscriptions = UINT32_MAX;
    world.hooks = (struct omq_world_hooks){.ctx = p, .transit = on_transit, .see = see_translated};
    p->world = omq_world_new(&world);
    p->members = omq_members_new(&(struct omq_members_config){
        .event_queue = omq_world_event_queue(p->world),
        .seed = ~config->seed,
        .count = config->gateways,
        .mode = OMQ_MODE_MIX,
        .rotate_every = config->design->rotate_every,
        .persistent = config->restarts,
        .ctx = p,
        .delivered = on_delivered,
    });
    return (struct omq_stage){.ctx = p,
                              .event_queue = omq_world_event_queue(p->world),
                              .subscribe = subscribe,
                              .set_online = set_online,
                              .publish = publish,
                              .inject = inject,
                              .free = free_product};
}
