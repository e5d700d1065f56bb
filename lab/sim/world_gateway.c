#include "lab/sim/world_gateway.h"

#define REDIAL OMQ_SECOND

static const struct omq_world_hooks *hooks_of(const struct omq_world_gateway *g) {
    return &g->process.world->config.hooks;
}

static omq_time now_of(const struct omq_world_gateway *g) {
    return omq_world_utc(&g->process);
}

/* A stop is a crash, so what a mix client saves as it is freed is lost. */
static void save(void *ctx, struct omq_bytes lineage) {
    struct omq_world_gateway *g = ctx;
    if (!g->client)
        return;
    g->lineage.len = 0;
    omq_buf_put(&g->lineage, lineage.data, lineage.len);
}

static void wake(void *ctx) {
    struct omq_world_gateway *g = ctx;
    omq_world_wake(&g->process, g->process.world->event_queue.now);
}

static void set_linked(struct omq_world_gateway *g, bool up) {
    bool changed = g->linked != up;
    g->linked = up;
    if (changed && hooks_of(g)->link)
        hooks_of(g)->link(hooks_of(g)->ctx, g->process.party.index, up);
}

/* Ends the link, or the attempt at one. */
static void hang_up(struct omq_world_gateway *g) {
    if (g->linked)
        omq_world_node_close_link(g->entry, &g->connection);
    g->process.incarnation++;
    g->entry = NULL;
    set_linked(g, false);
}

void omq_world_gateway_lose_link(struct omq_world_gateway *g) {
    hang_up(g);
    omq_mix_link_down(g->link, now_of(g));
    omq_world_wake(&g->process, g->process.world->event_queue.now);
}

static void on_dialled(void *ctx, void *incarnation) {
    struct omq_world_gateway *g = ctx;
    if (*(const uint64_t *)incarnation != g->process.incarnation)
        return;
    if (g->entry->mix && omq_world_node_accept_link(g->entry, &g->connection)) {
        omq_store_u64(g->process.id, g->process.party.index);
        omq_store_u64(g->process.id + 8, g->process.incarnation);
        set_linked(g, true);
        omq_mix_link_up(g->link, g->process.id, now_of(g));
    } else {
        (g->entry->mix ? omq_mix_link_turned_away : omq_mix_link_down)(g->link, now_of(g));
        omq_event_queue_add(&g->process.world->event_queue,
                            g->process.world->event_queue.now + REDIAL, on_dialled, g, incarnation,
                            sizeof(uint64_t));
    }
    g->process.serve(&g->process);
}

static void follow_entry(struct omq_world_gateway *g) {
    struct omq_world *w = g->process.world;
    const struct omq_node *wanted = omq_mix_link_entry(g->link);
    struct omq_world_node *entry = wanted ? &w->nodes[wanted - w->directory.nodes] : NULL;
    if (entry == g->entry)
        return;
    hang_up(g);
    if (!wanted)
        return;
    g->entry = entry;
    memcpy(g->entry_id, wanted->id, OMQ_ID_LEN);
    g->connection.up = omq_circuit_make(&w->config.links, true, w->event_queue.now, w->rng);
    g->connection.down = omq_circuit_make(&w->config.links, true, w->event_queue.now, w->rng);
    g->connection.down.latency = g->connection.up.latency;
    omq_event_queue_add(&w->event_queue, w->event_queue.now + 2 * g->connection.up.latency,
                        on_dialled, g, &g->process.incarnation, sizeof g->process.incarnation);
}

static void serve(struct omq_world_process *process) {
    struct omq_world_gateway *g = (struct omq_world_gateway *)process;
    struct omq_bytes packet;
    if (!g->client)
        return;
    while (omq_mix_link_poll(g->link, &packet, now_of(g))) {
        follow_entry(g);
        if (g->linked)
            omq_world_send(process, &g->entry->process, &g->connection.up, false, packet);
    }
    follow_entry(g);
    omq_world_wake_at_utc(process, omq_mix_link_deadline(g->link));
}

static void receive(struct omq_world_process *process, const struct omq_transit *transit,
                    const struct omq_origin *from, uint8_t *packet) {
    struct omq_world_gateway *g = (struct omq_world_gateway *)process;
    (void)from;
    if (hooks_of(g)->arrived)
        hooks_of(g)->arrived(hooks_of(g)->ctx, transit);
    /* A repeated or stale reply is refused, and that is all. */
    (void)omq_mix_link_receive(g->link, OMQ_BYTES(packet, transit->packet.len), now_of(g));
    serve(process);
}

void omq_world_gateway_init(struct omq_world_gateway *g, struct omq_world *w, size_t index) {
    omq_world_process_init(&g->process, w, OMQ_GATEWAY(index));
    g->process.serve = serve;
    g->process.receive = receive;
    g->connection.gateway = &g->process;
}

struct omq_mix_client *omq_world_client(struct omq_world *w, size_t gateway) {
    OMQ_ASSERT(gateway < w->config.gateways);
    return w->gateways[gateway].client;
}

struct omq_mix_link *omq_world_link(struct omq_world *w, size_t gateway) {
    OMQ_ASSERT(gateway < w->config.gateways);
    wake(&w->gateways[gateway]);
    return w->gateways[gateway].link;
}

struct omq_network omq_world_start_gateway(struct omq_world *w, size_t gateway,
                                           const uint8_t space[static OMQ_ID_LEN],
                                           const struct omq_network_user *user) {
    struct omq_world_gateway *g = &w->gateways[gateway];
    OMQ_ASSERT(gateway < w->config.gateways && !g->client);
    struct omq_mix_link_config link = {.suite = w->config.suite,
                                       .rng = g->process.rng,
                                       .waker = {.ctx = g, .wake = wake},
                                       .warm_up = w->config.warm_up};
    memcpy(link.entry, g->entry_id, OMQ_ID_LEN);
    g->link = omq_mix_link_new(&link);
    struct omq_mix_reader_config reader = {
        .link = g->link,
        .rng = g->process.rng,
        .listener = user->listener,
        .cursor = user->cursor,
        .ctx = g,
        .elapsed = omq_world_elapsed,
        .save = save,
        .saved = omq_buf_view(&g->lineage),
    };
    g->client = omq_mix_client_new(space, user->outbox, &reader);
    omq_mix_link_set_directory(g->link, &w->directory, now_of(g));
    omq_mix_link_set_transport(g->link, true, now_of(g));
    return omq_mix_client_network(g->client);
}

void omq_world_gateway_stop(struct omq_world_gateway *g) {
    struct omq_mix_client *client = g->client;
    hang_up(g);
    g->client = NULL;
    omq_mix_client_free(client);
    omq_mix_link_free(g->link);
    g->link = NULL;
}

void omq_world_gateway_free(struct omq_world_gateway *g) {
    omq_world_gateway_stop(g);
    omq_buf_free(&g->lineage);
}
