#include "mixnet/link/route.h"

const struct omq_node *omq_mix_route_entry(const struct omq_mix_route *route) {
    return route->plan ? &route->directory->nodes[route->plan->cascades[route->cascade].mixes[0]]
                       : NULL;
}

size_t omq_mix_route_matchers(const struct omq_mix_route *route) {
    return route->plan ? route->plan->cascades[route->cascade].matcher_count : 0;
}

static void use_cascade(struct omq_mix_route *route, size_t cascade) {
    route->cascade = cascade;
    memcpy(route->entry_id, omq_mix_route_entry(route)->id, OMQ_ID_LEN);
}

void omq_mix_route_resolve(struct omq_mix_route *route, const struct omq_directory *directory,
                           omq_time utc, struct omq_rng rng) {
    route->directory = directory;
    route->plan = directory ? omq_directory_plan(directory, utc) : NULL;
    if (!route->plan || route->plan->cascade_count == 0) {
        route->plan = NULL;
        return;
    }
    for (route->cascade = 0; route->cascade < route->plan->cascade_count; route->cascade++)
        if (memcmp(omq_mix_route_entry(route)->id, route->entry_id, OMQ_ID_LEN) == 0)
            return;
    use_cascade(route, omq_rng_below(rng, route->plan->cascade_count));
}

void omq_mix_route_advance(struct omq_mix_route *route) {
    use_cascade(route, (route->cascade + 1) % route->plan->cascade_count);
}

bool omq_mix_route_path(const struct omq_mix_route *route, omq_time round, struct omq_path *out) {
    const struct omq_cascade *cascade = &route->plan->cascades[route->cascade];
    const struct omq_node *nodes = route->directory->nodes;
    uint32_t epoch = omq_params_epoch_at(&route->plan->params, round);
    bool has_mixes = true, has_matcher = false;
    *out = (struct omq_path){route->directory->network, round,
                             .matcher_count = cascade->matcher_count};
    for (size_t i = 0; i < OMQ_MIX_LAYERS; i++)
        has_mixes &= (out->mixes[i] = omq_node_key(&nodes[cascade->mixes[i + 1]], epoch)) != NULL;
    for (size_t i = 0; i < cascade->matcher_count; i++)
        has_matcher |=
            (out->matchers[i] = omq_node_key(&nodes[cascade->matchers[i]], epoch)) != NULL;
    return has_mixes && has_matcher;
}
