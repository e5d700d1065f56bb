#include "lab/tree/oracles.h"

#include "lab/tree/apps.h"
#include "lab/tree/swarm.h"
#include "tree/paths.h"

#define PAUSE (100 * OMQ_MS) /* a hundred hops */
#define RINGS 2

static const struct omq_links quick = {.latency = OMQ_MS};

static struct omq_tree_settings eager_settings(void) {
    struct omq_tree_settings settings = {0};
    omq_config_defaults(omq_tree_keys, &settings);
    settings.pace = OMQ_PACE_EAGER;
    settings.cell = OMQ_TREE_MIN_CELL;
    settings.shell = 0;
    return settings;
}

/* The first nodes are the spies, and event n is the nth honest node's. */
struct crowd {
    size_t spies, seen, straight;
    bool *met;
};

static void on_hand(void *ctx, size_t from, size_t spy, const struct omq_tree_frame *frame) {
    struct crowd *crowd = ctx;
    (void)spy;
    if (frame->type != OMQ_TREE_HAND)
        return;
    size_t publisher = crowd->spies + omq_apps_read(&frame->envelope.event).number;
    crowd->seen += !crowd->met[publisher];
    crowd->straight += !crowd->met[publisher] && from == publisher;
    crowd->met[publisher] = true;
}

static struct crowd watch_crowd(const struct omq_tree_settings *settings, size_t nodes,
                                size_t spies, uint64_t seed) {
    struct omq_swarm *swarm = omq_swarm_new(nodes, settings, &quick, seed);
    struct crowd crowd = {.spies = spies, .met = omq_alloc(nodes, sizeof *crowd.met)};
    swarm->hooks = (struct omq_swarm_hooks){.ctx = &crowd, .frame = on_hand};
    for (size_t node = 0; node < nodes; node++) {
        swarm->nodes[node].spy = node < spies;
        omq_swarm_start_alone(swarm, node);
        for (size_t other = 0; other < node; other++)
            omq_swarm_introduce(swarm, node, other);
    }
    omq_swarm_run(swarm, PAUSE);
    for (size_t node = spies; node < nodes; node++)
        omq_swarm_publish(swarm, node, (struct omq_swarm_event){0});
    omq_swarm_run(swarm, PAUSE);
    omq_swarm_free(swarm);
    free(crowd.met);
    crowd.met = NULL;
    return crowd;
}

struct omq_estimate omq_oracle_crowds(size_t nodes, size_t spies, double go_on, size_t samples,
                                      uint64_t seed) {
    struct omq_tree_settings settings = eager_settings();
    struct omq_tally tally = {0};
    settings.neighbours = nodes - 1;
    settings.publish_walk = go_on;
    for (size_t i = 0; i < samples; i++) {
        struct crowd crowd = watch_crowd(&settings, nodes, spies, seed * samples + i);
        for (size_t walk = 0; walk < crowd.seen; walk++)
            omq_tally_add(&tally, walk < crowd.straight);
    }
    return omq_tally_share(&tally);
}

/* Links each node to the next of a shuffled ring. */
static void add_ring(struct omq_swarm *swarm) {
    size_t *order = omq_alloc(swarm->count, sizeof *order);
    for (size_t i = 0; i < swarm->count; i++) {
        size_t j = omq_rng_below(swarm->rng, i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    for (size_t i = 0; i < swarm->count; i++)
        omq_swarm_introduce(swarm, order[i], order[(i + 1) % swarm->count]);
    free(order);
}

/* Counts the nodes of a path beyond `from`, along its edges. */
static size_t count_recruits(const struct omq_swarm *swarm, const uint8_t *id, size_t from,
                             size_t first) {
    struct omq_buf steps = {0};
    size_t count = 0;
    omq_buf_u32(&steps, (uint32_t)from);
    omq_buf_u32(&steps, (uint32_t)first);
    for (; count * 2 * sizeof(uint32_t) < steps.len; count++) {
        struct omq_reader r = omq_reader_of(omq_buf_view(&steps));
        omq_reader_take(&r, count * 2 * sizeof(uint32_t));
        uint32_t before = omq_reader_u32(&r);
        uint32_t node = omq_reader_u32(&r);
        const struct omq_tree *t = swarm->nodes[node].tree;
        const struct omq_tree_path *path = omq_tree_paths_find(t, id);
        struct omq_tree_peer *peer;
        OMQ_EACH_PEER(t, peer, path ? path->edges : 0) {
            if (omq_swarm_index_of(&peer->address) == before)
                continue;
            omq_buf_u32(&steps, node);
            omq_buf_u32(&steps, (uint32_t)omq_swarm_index_of(&peer->address));
        }
    }
    omq_buf_free(&steps);
    return count;
}

struct invitation {
    size_t from, to;
    struct omq_tree_frame frame;
};

static void invite(struct omq_swarm *swarm, struct invitation *invitation) {
    invitation->from = omq_rng_below(swarm->rng, swarm->count);
    const struct omq_tree *t = swarm->nodes[invitation->from].tree;
    invitation->to =
        omq_swarm_index_of(&omq_tree_peers_pick(t, omq_tree_links_neighbours(t))->address);
    invitation->frame.type = OMQ_TREE_COVER;
    omq_rng_fill(swarm->rng, invitation->frame.id, OMQ_ID_LEN);
    omq_rng_fill(swarm->rng, invitation->frame.other, OMQ_ID_LEN);
    omq_swarm_inject(swarm, invitation->from, invitation->to, &invitation->frame);
}

struct omq_estimate omq_oracle_forwarding(size_t nodes, double cover, size_t samples,
                                          uint64_t seed) {
    struct omq_tree_settings settings = eager_settings();
    struct omq_tally tally = {0};
    settings.cover = cover;
    struct omq_swarm *swarm = omq_swarm_new(nodes, &settings, &quick, seed);
    struct invitation *invitations = omq_alloc(samples, sizeof *invitations);
    for (size_t node = 0; node < nodes; node++)
        omq_swarm_start_alone(swarm, node);
    for (size_t ring = 0; ring < RINGS; ring++)
        add_ring(swarm);
    omq_swarm_run(swarm, PAUSE);
    for (size_t i = 0; i < samples; i++)
        invite(swarm, &invitations[i]);
    omq_swarm_run(swarm, PAUSE);
    for (const struct invitation *i = invitations; i < invitations + samples; i++)
        omq_tally_add(&tally, (double)count_recruits(swarm, i->frame.id, i->from, i->to));
    free(invitations);
    omq_swarm_free(swarm);
    return omq_tally_mean(&tally);
}
