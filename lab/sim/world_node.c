#include "lab/sim/world_node.h"

#include "lab/sim/world_store.h"

#define MAX_QUEUED (1024 * OMQ_MIB)

static struct omq_node *entry_of(const struct omq_world_node *node) {
    const struct omq_world *w = node->process.world;
    return &w->directory.nodes[node - w->nodes];
}

static enum omq_err create_filter(void *ctx, struct omq_filter *filter, struct omq_diag *diag) {
    (void)ctx, (void)diag;
    filter->memory = omq_alloc(1, filter->size);
    return OMQ_OK;
}

static void destroy_filter(void *ctx, const struct omq_filter *filter) {
    (void)ctx;
    free(filter->memory);
}

static void use_keys(void *ctx, const struct omq_packet_keys *keys, struct omq_epochs epochs) {
    omq_key_ring_set(&((struct omq_world_node *)ctx)->ring, keys, epochs);
}

/* Memory serves as the disk, so the keys are stored already. */
static enum omq_err store_keys(void *ctx, const struct omq_packet_keys *keys,
                               struct omq_diag *diag) {
    (void)ctx, (void)keys, (void)diag;
    return OMQ_OK;
}

static void list_keys(void *ctx, const struct omq_packet_keys *keys) {
    const struct omq_world_node *node = ctx;
    omq_packet_keys_list(keys, node->ring.suite, entry_of(node));
}

static void tick(void *ctx, void *incarnation) {
    struct omq_world_node *node = ctx;
    struct omq_world *w = node->process.world;
    const struct omq_world_config *config = &w->config;
    omq_time now = w->event_queue.now, utc = omq_world_utc(&node->process);
    if (*(const uint64_t *)incarnation != node->process.incarnation)
        return;
    enum omq_err err =
        omq_rollover_advance(&node->rollover, &config->params, config->tags, utc, NULL);
    OMQ_ASSERT(err == OMQ_OK);
    if (node->mix)
        omq_entry_admission_update(node->routing.admission, &config->params, &config->admission,
                                   node->link_count, now);
    omq_event_queue_add(&w->event_queue, now + omq_rollover_wait(&config->params, utc), tick, node,
                        incarnation, sizeof(uint64_t));
}

static void observe(void *ctx, const struct omq_request *request, omq_time now) {
    const struct omq_world_node *node = ctx;
    const struct omq_world_hooks *hooks = &node->process.world->config.hooks;
    (void)now;
    if (hooks->request)
        hooks->request(hooks->ctx, node->process.party.index, request);
}

static void observe_reply(void *ctx, const struct omq_request *request,
                          const struct omq_reply *reply, size_t len) {
    const struct omq_world_node *node = ctx;
    const struct omq_world_hooks *hooks = &node->process.world->config.hooks;
    if (hooks->reply)
        hooks->reply(hooks->ctx, node->process.party.index, request, reply, len);
}

void omq_world_node_start(struct omq_world_node *node) {
    struct omq_world *w = node->process.world;
    struct omq_hop hop = {w->config.params, omq_filters_store(&node->filters), node->process.rng};
    node->process.incarnation++;
    if (node->process.party.kind == OMQ_PARTY_MIX) {
        node->mix = omq_mix_new(&hop, MAX_QUEUED);
        node->routing.admission = omq_entry_admission_new();
        omq_mix_routing_plan(&node->routing, &w->directory, w->directory.plans, entry_of(node));
    } else {
        node->exits = omq_exits_find(&w->directory, w->directory.plans, entry_of(node), true);
        node->matcher = omq_matcher_new(&(struct omq_matcher_config){
            .suite = w->config.suite,
            .hop = hop,
            .store = omq_world_store_for(&node->process),
            .limits = w->config.limits,
            .ctx = node,
            .elapsed = omq_world_elapsed,
            .observe = observe,
            .observe_reply = observe_reply,
        });
        omq_world_store_follow(&node->process, node->matcher);
    }
    tick(node, &node->process.incarnation);
}

void omq_world_node_stop(struct omq_world_node *node) {
    if (node->matcher)
        omq_world_store_follow(&node->process, NULL);
    omq_mix_free(node->mix);
    omq_matcher_free(node->matcher);
    omq_entry_admission_free(node->routing.admission);
    omq_buf_free(&node->exits.ids);
    node->mix = NULL;
    node->matcher = NULL;
    node->routing.admission = NULL;
    node->process.incarnation++;
}

bool omq_world_node_accept_link(struct omq_world_node *node, struct omq_world_link *link) {
    if (!omq_mix_routing_welcome(&node->routing, &(struct omq_origin){OMQ_FROM_GATEWAY},
                                 node->link_count, omq_world_elapsed(node)))
        return false;
    node->links[link->gateway->party.index] = link;
    node->link_count++;
    return true;
}

void omq_world_node_close_link(struct omq_world_node *node, const struct omq_world_link *link) {
    node->links[link->gateway->party.index] = NULL;
    node->link_count--;
}

/* A link's id starts with its gateway's number. */
static void deliver(struct omq_world_node *node, const struct omq_outgoing *out) {
    uint64_t gateway = omq_load_u64(out->next);
    struct omq_world_link *link =
        gateway < node->process.world->config.gateways ? node->links[gateway] : NULL;
    if (link && memcmp(link->gateway->id, out->next, OMQ_ID_LEN) == 0)
        omq_world_send(&node->process, link->gateway, &link->down, true, out->packet);
}

static void forward(struct omq_world_node *node, const struct omq_outgoing *out) {
    struct omq_world *w = node->process.world;
    if (out->command == OMQ_ROUTE_DELIVER) {
        deliver(node, out);
        return;
    }
    for (size_t n = 0; n < w->directory.node_count; n++)
        if (memcmp(w->nodes[n].process.id, out->next, OMQ_ID_LEN) == 0)
            omq_world_send(&node->process, &w->nodes[n].process, &node->circuits[n],
                           out->command != OMQ_ROUTE_FORWARD, out->packet);
}

static void serve(struct omq_world_process *process) {
    struct omq_world_node *node = (struct omq_world_node *)process;
    omq_time now = omq_world_utc(process);
    struct omq_outgoing out;
    if (node->mix) {
        while (omq_mix_poll(node->mix, &out, now))
            forward(node, &out);
        omq_world_wake_at_utc(process, omq_mix_deadline(node->mix));
    } else if (node->matcher) {
        while (omq_matcher_poll(node->matcher, &out, now))
            forward(node, &out);
        omq_world_wake_at_utc(process, omq_matcher_deadline(node->matcher));
    }
}

static bool may_send(struct omq_world_node *node, const struct omq_origin *from) {
    if (node->matcher)
        return omq_exits_have(&node->exits, from->id);
    return from->side == OMQ_FROM_AFTER ||
           omq_mix_routing_take(&node->routing, from, omq_world_elapsed(node)) == OMQ_OK;
}

static void receive(struct omq_world_process *process, const struct omq_transit *transit,
                    const struct omq_origin *from, uint8_t *packet) {
    struct omq_world_node *node = (struct omq_world_node *)process;
    const struct omq_world_hooks *hooks = &process->world->config.hooks;
    struct omq_bytes opened = OMQ_BYTES(packet, transit->packet.len);
    struct omq_unwrapped unwrapped;
    if (!node->mix && !node->matcher)
        return;
    if (hooks->arrived)
        hooks->arrived(hooks->ctx, transit);
    if (!may_send(node, from) ||
        omq_key_ring_unwrap(&node->ring, packet, opened.len, &unwrapped) != OMQ_OK)
        return;
    if (hooks->opened)
        hooks->opened(hooks->ctx, process->party, opened);
    /* The cores count what they refuse. */
    if (node->mix && omq_mix_routing_allows(&node->routing, from, &unwrapped.route))
        (void)omq_mix_accept(node->mix, &unwrapped, opened, omq_world_utc(process));
    else if (node->matcher && !omq_exits_is_crossing(from, opened))
        (void)omq_matcher_accept(node->matcher, &unwrapped, opened, omq_world_utc(process));
    serve(process);
}

void omq_world_node_init(struct omq_world_node *node, struct omq_world *w, struct omq_party party) {
    omq_world_process_init(&node->process, w, party);
    memcpy(node->process.id, entry_of(node)->id, OMQ_ID_LEN);
    node->process.serve = serve;
    node->process.receive = receive;
    node->ring.suite = w->config.suite;
    node->filters = (struct omq_filters){.create = create_filter, .destroy = destroy_filter};
    node->rollover = (struct omq_rollover){
        .ctx = node,
        .use = use_keys,
        .store = store_keys,
        .list = list_keys,
        .rng = omq_seeded_rng(&node->key_source, omq_load_u64(node->process.id)),
        .filters = &node->filters,
    };
    node->links = omq_alloc(w->config.gateways, sizeof(struct omq_world_link *));
    node->circuits = omq_alloc(w->directory.node_count, sizeof *node->circuits);
    for (size_t to = 0; to < w->directory.node_count; to++)
        node->circuits[to] = omq_circuit_make(&w->config.links, false, w->event_queue.now, w->rng);
}

void omq_world_node_free(struct omq_world_node *node) {
    omq_world_node_stop(node);
    omq_key_ring_clear(&node->ring);
    omq_filters_keep(&node->filters, 0, 0);
    free(node->filters.items);
    free(node->links);
    free(node->circuits);
}
