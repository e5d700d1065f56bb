/* The simulated onionmqd: a mix or a matcher, with its keys and replay filters. */
#include <stdlib.h>

#include "lab/sim/world_parts.h"
#include "mixnet/mix/replay.h"

#define MAX_QUEUED (1024 * OMQ_MIB)

static void *filter(void *ctx, uint32_t epoch, size_t *size) {
    struct omq_world_node *node = ctx;
    size_t slot = epoch % OMQ_WORLD_EPOCHS;
    *size = omq_replay_size(node->process.world->config.tags);
    if (!node->filters[slot].memory || node->filters[slot].epoch != epoch) {
        free(node->filters[slot].memory);
        node->filters[slot].memory = omq_alloc(1, *size);
        node->filters[slot].epoch = epoch;
    }
    return node->filters[slot].memory;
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

static void rotate_keys(struct omq_world_node *node) {
    struct omq_world *w = node->process.world;
    struct omq_epochs epochs = omq_hop_epochs(&w->config.params, omq_world_utc(&node->process));
    if (epochs.first == node->epochs.first && epochs.last == node->epochs.last)
        return;
    node->epochs = epochs;
    omq_hop_keys_erase_before(node->ring, epochs.first);
    for (uint32_t epoch = epochs.first; epoch <= epochs.last; epoch++) {
        uint8_t secret[OMQ_KEM_LEN];
        omq_world_secret(w, (size_t)(node - w->nodes), epoch, secret);
        omq_hop_keys_add(node->ring, epoch, secret);
    }
}

void omq_world_node_start(struct omq_world_node *node) {
    const struct omq_world_config *config = &node->process.world->config;
    struct omq_hop hop = {config->params, {node, filter}, node->process.rng};
    node->process.incarnation++;
    node->ring = omq_hop_keys_new(config->suite);
    node->epochs = (struct omq_epochs){0};
    if (node->process.party.kind == OMQ_PARTY_MIX) {
        node->mix = omq_mix_new(&hop, MAX_QUEUED);
        return;
    }
    node->matcher = omq_matcher_new(&(struct omq_matcher_config){
        .suite = config->suite,
        .hop = hop,
        .store = omq_world_store_for(node),
        .limits = config->limits,
        .ctx = node,
        .elapsed = omq_world_elapsed,
        .observe = observe,
        .observe_reply = observe_reply,
    });
    omq_world_store_replay(node);
}

void omq_world_node_stop(struct omq_world_node *node) {
    omq_mix_free(node->mix);
    omq_matcher_free(node->matcher);
    omq_hop_keys_free(node->ring);
    node->mix = NULL;
    node->matcher = NULL;
    node->ring = NULL;
    node->process.incarnation++;
}

void omq_world_node_free(struct omq_world_node *node) {
    omq_world_node_stop(node);
    for (size_t slot = 0; slot < OMQ_WORLD_EPOCHS; slot++)
        free(node->filters[slot].memory);
    free(node->circuits);
}

static void forward(struct omq_world_node *node, const struct omq_outgoing *out) {
    struct omq_world *w = node->process.world;
    if (out->command == OMQ_ROUTE_DELIVER) {
        struct omq_world_gateway *g = omq_world_gateway_on(node, out->next);
        if (g)
            omq_world_send(&node->process, &g->process, &g->down, true, out->packet);
        return;
    }
    struct omq_world_node *next = omq_world_find_node(w, out->next);
    if (next)
        omq_world_send(&node->process, &next->process, &node->circuits[next - w->nodes],
                       out->command != OMQ_ROUTE_FORWARD, out->packet);
}

void omq_world_node_serve(struct omq_world_process *process) {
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

void omq_world_node_receive(struct omq_world_node *node, const struct omq_transit *transit,
                            uint8_t *packet) {
    if (!node->ring)
        return;
    struct omq_world *w = node->process.world;
    struct omq_bytes opened = OMQ_BYTES(packet, transit->packet.len);
    struct omq_unwrapped unwrapped;
    const struct omq_world_hooks *hooks = &w->config.hooks;
    if (hooks->arrived)
        hooks->arrived(hooks->ctx, transit);
    rotate_keys(node);
    if (omq_hop_keys_unwrap(node->ring, packet, opened.len, &unwrapped) != OMQ_OK)
        return;
    if (hooks->opened)
        hooks->opened(hooks->ctx, node->process.party, opened);
    /* The cores count what they refuse. */
    if (node->mix)
        (void)omq_mix_accept(node->mix, &unwrapped, opened, omq_world_utc(&node->process));
    else
        (void)omq_matcher_accept(node->matcher, &unwrapped, opened, omq_world_utc(&node->process));
    omq_world_node_serve(&node->process);
}
