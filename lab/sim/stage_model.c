/* The designs to compare with: a broker that pushes events to subscribers, with no cover traffic,
 * behind Tor alone or behind one textbook mix in each direction. They are granted onionmq's tokens
 * and packets of one size, so that only the way of carrying packets differs. */

#include "lab/sim/batcher.h"
#include "lab/sim/seeded.h"
#include "lab/sim/stage.h"

#define MIX 1 /* its place */

enum cargo { FILLER, SUBSCRIBE, CLOSE, PART, EVENT };

struct packet {
    enum cargo cargo; /* a large event is some parts, then the event */
    bool reply;
    uint32_t place, gateway;
    uint64_t mark, name, event, token;
    size_t parts;
};

struct client {
    bool online;
    uint64_t token;
    uint64_t mailbox; /* of this session */
    uint64_t open;    /* the mailbox that the broker knows, or 0 */
    struct omq_circuit circuits[2];
};

/* Pairs are by direction: towards the broker, then back. */
struct model {
    struct omq_stage_config config;
    struct omq_event_queue event_queue;
    struct omq_seeded seeded;
    struct omq_rng rng;
    struct client *clients;
    struct omq_batcher mixes[2];
    omq_time drains[2]; /* the last that was put on the event queue */
    struct omq_circuit trunks[2];
};

static void arrive(void *ctx, void *data);

static void see(struct model *m, const struct packet *p, enum omq_observation_kind kind,
                uint64_t mark, uint64_t name) {
    struct omq_observation seen = {m->event_queue.now,
                                   kind,
                                   p->place,
                                   p->gateway,
                                   p->reply,
                                   (uint32_t)m->config.design->params.packet,
                                   mark,
                                   name};
    if (kind == OMQ_SAW_EVENT || kind == OMQ_SAW_SUBSCRIPTION)
        seen.value = p->token;
    m->config.observer.see(m->config.observer.ctx, &seen);
}

static void depart(void *ctx, void *data) {
    struct model *m = ctx;
    struct packet *p = data;
    bool direct = m->config.design->kind == OMQ_DESIGN_TOR,
         from_gateway = p->place == OMQ_PLACE_GATEWAY;
    see(m, p, OMQ_SAW_SEND, p->mark, 0);
    if (p->cargo == FILLER)
        return;
    if (direct)
        p->mark = omq_rng_u64(m->rng);
    if (direct || p->place == MIX)
        p->place = p->reply ? OMQ_PLACE_GATEWAY : OMQ_PLACE_MATCHER;
    else
        p->place = MIX;
    struct omq_circuit *circuit = from_gateway || p->place == OMQ_PLACE_GATEWAY
                                      ? &m->clients[p->gateway].circuits[p->reply]
                                      : &m->trunks[p->reply];
    omq_time when =
        omq_circuit_carry(circuit, &m->config.design->links, m->event_queue.now, m->rng);
    omq_event_queue_add(&m->event_queue, when, arrive, m, p, sizeof *p);
}

/* An attacker holds a packet before it enters Tor, and so knows when it went on. */
static void send_on(struct model *m, struct packet p) {
    struct omq_transit transit = {OMQ_GATEWAY(p.gateway), OMQ_MIX(0),
                                  .packet.len = m->config.design->params.packet,
                                  .type = OMQ_FRAME_REQUEST};
    struct omq_fate fate = {0};
    if (p.place == OMQ_PLACE_GATEWAY)
        m->config.meddle(m->config.observer.ctx, &transit, &fate);
    if (!fate.drop)
        omq_event_queue_add(&m->event_queue, m->event_queue.now + fate.delay, depart, m, &p,
                            sizeof p);
}

static void send_parts(struct model *m, struct packet p) {
    for (size_t left = p.parts; left > 0; left--) {
        p.cargo = left > 1 ? PART : EVENT;
        p.mark = omq_rng_u64(m->rng);
        if (p.reply)
            see(m, &p, OMQ_SAW_REPLY, p.mark, p.name);
        send_on(m, p);
    }
}

static void push(struct model *m, struct packet p) {
    p.reply = true;
    p.place = OMQ_PLACE_MATCHER;
    for (p.gateway = 0; p.gateway < m->config.gateways; p.gateway++) {
        p.name = m->clients[p.gateway].open;
        if (p.name && m->clients[p.gateway].token == p.token)
            send_parts(m, p);
    }
}

static void serve(struct model *m, const struct packet *p) {
    struct client *client = &m->clients[p->gateway];
    see(m, p, OMQ_SAW_REQUEST, 0, p->name);
    if (p->cargo == SUBSCRIBE) {
        see(m, p, OMQ_SAW_SUBSCRIPTION, 0, p->name);
        client->open = p->name;
    } else if (p->cargo == CLOSE) {
        see(m, p, OMQ_SAW_CLOSE, 0, p->name);
        client->open = client->open == p->name ? 0 : client->open;
    } else if (p->cargo == EVENT) {
        see(m, p, OMQ_SAW_EVENT, p->event, p->name);
        push(m, *p);
    }
}

static void drain(void *ctx, void *data) {
    struct model *m = ctx;
    (void)data;
    for (struct omq_batcher *mix = m->mixes; mix < m->mixes + 2; mix++) {
        for (struct packet *p; (p = omq_batcher_take(mix, m->event_queue.now)); free(p)) {
            p->mark = omq_rng_u64(m->rng);
            send_on(m, *p);
        }
        if (omq_batcher_deadline(mix) != OMQ_NEVER &&
            omq_batcher_deadline(mix) != m->drains[mix - m->mixes]) {
            m->drains[mix - m->mixes] = omq_batcher_deadline(mix);
            omq_event_queue_add(&m->event_queue, omq_batcher_deadline(mix), drain, m, NULL, 0);
        }
    }
}

static void arrive(void *ctx, void *data) {
    struct model *m = ctx;
    const struct packet *p = data;
    if (p->place == OMQ_PLACE_GATEWAY && !m->clients[p->gateway].online)
        return;
    if (p->cargo != FILLER)
        see(m, p, OMQ_SAW_ARRIVAL, p->mark, 0);
    if (p->place == OMQ_PLACE_MATCHER) {
        serve(m, p);
    } else if (p->place == MIX) {
        omq_batcher_add(&m->mixes[p->reply], omq_dup(p, sizeof *p), m->event_queue.now);
        drain(m, NULL);
    } else if (p->cargo == EVENT) {
        see(m, p, OMQ_SAW_DELIVERY, p->event, 0);
    }
}

static void subscribe(void *ctx, size_t gateway, uint64_t topic) {
    ((struct model *)ctx)->clients[gateway].token = topic;
}

static void set_online(void *ctx, size_t gateway, bool online) {
    struct model *m = ctx;
    struct client *client = &m->clients[gateway];
    struct packet p = {online ? SUBSCRIBE : CLOSE, .gateway = (uint32_t)gateway,
                       .mark = omq_rng_u64(m->rng), .token = client->token};
    client->online = online;
    if (online) {
        client->mailbox = omq_rng_u64(m->rng) | 1;
        client->circuits[0] =
            omq_circuit_make(&m->config.design->links, true, m->event_queue.now, m->rng);
        client->circuits[1] = client->circuits[0];
    }
    p.name = client->mailbox;
    see(m, &p, online ? OMQ_SAW_LINK_UP : OMQ_SAW_LINK_DOWN, 0, 0);
    send_on(m, p);
}

static struct packet packet_of(struct model *m, struct omq_app_event event) {
    return (struct packet){
        .name = omq_rng_u64(m->rng),
        .event = event.id,
        .token = event.topic,
        .parts = (OMQ_STAGE_HEADER + event.size - 1) / m->config.design->params.packet + 1};
}

static void publish(void *ctx, size_t gateway, struct omq_app_event event) {
    struct packet p = packet_of(ctx, event);
    p.gateway = (uint32_t)gateway;
    send_parts(ctx, p);
}

static void inject(void *ctx, struct omq_app_event event) {
    push(ctx, packet_of(ctx, event));
}

/* A microsecond apart, so that an observer can count the flushes. */
static void stuff(void *ctx, size_t packets) {
    struct model *m = ctx;
    struct packet filler = {FILLER, .place = MIX};
    for (size_t i = 0; i < packets; i++)
        omq_event_queue_add(&m->event_queue, m->event_queue.now + i * OMQ_US, arrive, m, &filler,
                            sizeof filler);
}

static void free_model(void *ctx) {
    struct model *m = ctx;
    omq_batcher_free(&m->mixes[0], free);
    omq_batcher_free(&m->mixes[1], free);
    omq_event_queue_free(&m->event_queue);
    free(m->clients);
    free(m);
}

struct omq_stage omq_stage_model(const struct omq_stage_config *config) {
    const struct omq_design *design = config->design;
    struct model *m = omq_alloc(1, sizeof *m);
    m->config = *config;
    m->event_queue.now = OMQ_EVENT_QUEUE_START;
    m->rng = omq_seeded_rng(&m->seeded, config->seed);
    m->clients = omq_alloc(config->gateways, sizeof *m->clients);
    /* A victim may publish before it has been on, and so before its circuits are made. */
    for (size_t g = 0; g < config->gateways; g++)
        m->clients[g].circuits[0].next_stall = m->clients[g].circuits[1].next_stall = OMQ_NEVER;
    for (size_t back = 0; back < 2; back++) {
        m->trunks[back] = omq_circuit_make(&design->links, false, m->event_queue.now, m->rng);
        m->mixes[back] = (struct omq_batcher){
            .batch = design->kind == OMQ_DESIGN_POISSON ? 0 : design->batch,
            .pool = design->kind == OMQ_DESIGN_POOL ? design->pool : 0,
            .delay = design->params.delay,
            .rng = m->rng,
        };
    }
    return (struct omq_stage){.ctx = m,
                              .event_queue = &m->event_queue,
                              .subscribe = subscribe,
                              .set_online = set_online,
                              .publish = publish,
                              .inject = inject,
                              .stuff = stuff,
                              .free = free_model};
}
