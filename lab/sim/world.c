#include "lab/sim/world.h"

#include <stdlib.h>
#include <string.h>

#include "lab/sim/null_suite.h"
#include "lab/sim/world_parts.h"

struct flight {
    struct omq_transit transit;
    uint64_t incarnation; /* of the receiver, when it was sent */
    uint8_t packet[];
};

struct omq_world_config omq_world_defaults(enum omq_pace pace) {
    struct omq_world_config config = {.suite = &omq_suite_null,
                                      .gateways = 2,
                                      .cascades = 1,
                                      .matchers = 1,
                                      .tags = 100000,
                                      .commit = 5 * OMQ_MS};
    omq_config_defaults(omq_params_keys, &config.params);
    omq_config_defaults(omq_matcher_limit_keys, &config.limits);
    omq_config_defaults(omq_links_keys, &config.links);
    config.params.pace = pace;
    enum omq_err err = omq_params_finish(&config.params, NULL);
    OMQ_ASSERT(err == OMQ_OK);
    return config;
}

static size_t mix_count(const struct omq_world *w) {
    return w->config.cascades * OMQ_CASCADE_LEN;
}

static struct omq_world_node *node_of(const struct omq_world *w, struct omq_party party) {
    bool mix = party.kind == OMQ_PARTY_MIX;
    OMQ_ASSERT(party.index < (mix ? mix_count(w) : w->config.matchers));
    return &w->nodes[mix ? party.index : mix_count(w) + party.index];
}

void omq_world_secret(const struct omq_world *w, size_t node, uint32_t epoch,
                      uint8_t secret[static OMQ_KEM_LEN]) {
    struct omq_seeded seeded;
    uint64_t seed = omq_load_u64(w->directory.nodes[node].identity) + epoch;
    omq_rng_fill(omq_seeded_rng(&seeded, seed), secret, OMQ_KEM_LEN);
}

struct omq_world_node *omq_world_find_node(struct omq_world *w, const uint8_t *id) {
    for (size_t n = 0; n < w->directory.node_count; n++)
        if (memcmp(w->directory.nodes[n].id, id, OMQ_ID_LEN) == 0)
            return &w->nodes[n];
    return NULL;
}

static void publish_keys(void *ctx, void *data) {
    struct omq_world *w = ctx;
    uint32_t epoch = omq_params_epoch_at(&w->config.params, w->event_queue.now);
    (void)data;
    w->directory.serial++;
    for (size_t n = 0; n < w->directory.node_count; n++) {
        struct omq_node *node = &w->directory.nodes[n];
        node->first_epoch = epoch - 1;
        node->key_count = OMQ_WORLD_EPOCHS;
        for (uint32_t k = 0; k < OMQ_WORLD_EPOCHS; k++) {
            uint8_t secret[OMQ_KEM_LEN];
            omq_world_secret(w, n, node->first_epoch + k, secret);
            w->config.suite->kem_public(node->keys[k], secret);
        }
    }
    for (size_t g = 0; g < w->config.gateways; g++)
        if (w->gateways[g].client)
            omq_mix_client_set_directory(omq_world_client(w, g), &w->directory,
                                         omq_world_utc(&w->gateways[g].process));
    omq_event_queue_add(&w->event_queue, (epoch + 1) * w->config.params.epoch, publish_keys, w,
                        NULL, 0);
}

static void make_directory(struct omq_world *w) {
    struct omq_directory *directory = &w->directory;
    struct omq_plan *plan = directory->plans;
    directory->node_count = mix_count(w) + w->config.matchers;
    directory->nodes = omq_alloc(directory->node_count, sizeof *directory->nodes);
    for (size_t n = 0; n < directory->node_count; n++) {
        struct omq_node *node = &directory->nodes[n];
        node->role = n < mix_count(w) ? OMQ_ROLE_MIX : OMQ_ROLE_MATCHER;
        omq_rng_fill(w->rng, node->identity, sizeof node->identity);
        omq_node_id(node->id, node->identity);
    }
    directory->plan_count = 1;
    plan->params = w->config.params;
    plan->cascade_count = w->config.cascades;
    plan->cascades = omq_alloc(plan->cascade_count, sizeof *plan->cascades);
    for (size_t c = 0; c < plan->cascade_count; c++) {
        for (size_t k = 0; k < OMQ_CASCADE_LEN; k++)
            plan->cascades[c].mixes[k] = c * OMQ_CASCADE_LEN + k;
        plan->cascades[c].matcher_count = w->config.matchers;
        for (size_t m = 0; m < w->config.matchers; m++)
            plan->cascades[c].matchers[m] = mix_count(w) + (c + m) % w->config.matchers;
    }
}

static void init_process(struct omq_world *w, struct omq_world_process *process,
                         struct omq_party party) {
    process->world = w;
    process->party = party;
    process->rng = omq_seeded_rng(&process->seeded, omq_rng_u64(w->rng));
    process->wake = OMQ_NEVER;
    process->serve =
        party.kind == OMQ_PARTY_GATEWAY ? omq_world_gateway_serve : omq_world_node_serve;
}

struct omq_world *omq_world_new(const struct omq_world_config *config) {
    OMQ_ASSERT(config->cascades > 0);
    OMQ_ASSERT(config->matchers > 0 && config->matchers <= OMQ_CASCADE_MAX_MATCHERS);
    struct omq_world *w = omq_alloc(1, sizeof *w);
    w->config = *config;
    w->event_queue.now = OMQ_EVENT_QUEUE_START;
    w->rng = omq_seeded_rng(&w->seeded, config->seed);
    w->gateways = omq_alloc(config->gateways, sizeof *w->gateways);
    for (size_t g = 0; g < config->gateways; g++)
        init_process(w, &w->gateways[g].process, OMQ_GATEWAY(g));
    make_directory(w);
    publish_keys(w, NULL);
    omq_world_wipe_store(w);

    size_t count = w->directory.node_count;
    w->nodes = omq_alloc(count, sizeof *w->nodes);
    for (size_t n = 0; n < count; n++) {
        struct omq_world_node *node = &w->nodes[n];
        init_process(w, &node->process,
                     n < mix_count(w) ? OMQ_MIX(n) : OMQ_MATCHER(n - mix_count(w)));
        node->circuits = omq_alloc(count, sizeof *node->circuits);
        for (size_t to = 0; to < count; to++)
            node->circuits[to] =
                omq_circuit_make(&config->links, false, w->event_queue.now, w->rng);
        omq_world_node_start(node);
    }
    return w;
}

void omq_world_free(struct omq_world *w) {
    if (!w)
        return;
    w->config.hooks = (struct omq_world_hooks){0};
    for (size_t g = 0; g < w->config.gateways; g++)
        omq_world_gateway_free(&w->gateways[g]);
    for (size_t n = 0; n < w->directory.node_count; n++)
        omq_world_node_free(&w->nodes[n]);
    omq_world_store_clear(&w->store);
    omq_world_store_clear(&w->backup);
    omq_event_queue_free(&w->event_queue);
    free(w->directory.plans[0].cascades);
    free(w->directory.nodes);
    free(w->gateways);
    free(w->nodes);
    free(w);
}

struct omq_event_queue *omq_world_event_queue(struct omq_world *w) {
    return &w->event_queue;
}

bool omq_world_running(const struct omq_world *w, struct omq_party party) {
    if (party.kind != OMQ_PARTY_GATEWAY)
        return node_of(w, party)->ring != NULL;
    OMQ_ASSERT(party.index < w->config.gateways);
    return w->gateways[party.index].client != NULL;
}

void omq_world_start(struct omq_world *w, struct omq_party party) {
    if (omq_world_running(w, party))
        return;
    if (party.kind == OMQ_PARTY_GATEWAY)
        omq_world_gateway_start(&w->gateways[party.index]);
    else
        omq_world_node_start(node_of(w, party));
}

void omq_world_stop(struct omq_world *w, struct omq_party party) {
    if (!omq_world_running(w, party))
        return;
    if (party.kind == OMQ_PARTY_GATEWAY) {
        omq_world_gateway_stop(&w->gateways[party.index]);
        return;
    }
    struct omq_world_node *node = node_of(w, party);
    omq_world_node_stop(node);
    for (size_t g = 0; g < w->config.gateways; g++)
        if (w->gateways[g].entry == node)
            omq_world_gateway_lose_link(&w->gateways[g]);
}

struct omq_matcher *omq_world_matcher(struct omq_world *w, size_t matcher) {
    return node_of(w, OMQ_MATCHER(matcher))->matcher;
}

static void on_timer(void *ctx, void *data) {
    struct omq_world_process *process = ctx;
    (void)data;
    if (process->wake != process->world->event_queue.now)
        return;
    process->wake = OMQ_NEVER;
    process->serve(process);
}

void omq_world_wake(struct omq_world_process *process, omq_time deadline) {
    struct omq_event_queue *event_queue = &process->world->event_queue;
    deadline = OMQ_MAX(deadline, event_queue->now);
    if (deadline >= process->wake)
        return;
    process->wake = deadline;
    omq_event_queue_add(event_queue, deadline, on_timer, process, NULL, 0);
}

omq_time omq_world_utc(const struct omq_world_process *process) {
    return process->world->event_queue.now + (omq_time)process->skew;
}

void omq_world_wake_at_utc(struct omq_world_process *process, omq_time deadline) {
    if (deadline != OMQ_NEVER)
        omq_world_wake(process, process->world->event_queue.now +
                                    omq_time_since(deadline, omq_world_utc(process)));
}

omq_time omq_world_elapsed(void *process) {
    return ((const struct omq_world_process *)process)->world->event_queue.now;
}

void omq_world_set_clock(struct omq_world *w, struct omq_party party, int64_t skew) {
    struct omq_world_process *process = party.kind == OMQ_PARTY_GATEWAY
                                            ? &w->gateways[party.index].process
                                            : &node_of(w, party)->process;
    process->skew = skew;
    omq_world_wake(process, w->event_queue.now);
}

static void land(void *ctx, void *data) {
    struct omq_world_process *to = ctx;
    struct flight *flight = data;
    if (flight->incarnation != to->incarnation)
        return;
    if (to->party.kind == OMQ_PARTY_GATEWAY)
        omq_world_gateway_receive(ctx, &flight->transit);
    else
        omq_world_node_receive(ctx, &flight->transit, flight->packet);
}

static void launch(struct omq_world_process *to, const struct omq_transit *transit, omq_time when) {
    struct flight *flight = omq_event_queue_add(&to->world->event_queue, when, land, to, NULL,
                                                sizeof *flight + transit->packet.len);
    flight->transit = *transit;
    flight->transit.packet.data = flight->packet;
    flight->incarnation = to->incarnation;
    memcpy(flight->packet, transit->packet.data, transit->packet.len);
}

void omq_world_send(struct omq_world_process *from, struct omq_world_process *to,
                    struct omq_circuit *circuit, bool reply, struct omq_bytes packet) {
    struct omq_world *w = from->world;
    struct omq_transit transit = {from->party, to->party, reply, packet};
    struct omq_fate fate = {0};
    if (w->config.hooks.transit)
        w->config.hooks.transit(w->config.hooks.ctx, &transit, &fate);
    if (fate.drop)
        return;
    omq_time arrival = omq_circuit_carry(circuit, &w->config.links, w->event_queue.now, w->rng);
    launch(to, &transit, arrival + fate.delay);
    if (fate.repeat > 0)
        launch(to, &transit, arrival + fate.delay + fate.repeat);
}
