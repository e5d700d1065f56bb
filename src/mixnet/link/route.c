#include "mixnet/link/route.h"

/* Hops 0 to OMQ_CASCADE_LEN - 1 are the mixes, and the next is the matcher. */
static const struct omq_node *node_at(const struct omq_mix_route *route, size_t hop) {
    const struct omq_cascade *cascade = &route->plan->cascades[route->cascade];
    return &route->directory->nodes[hop < OMQ_CASCADE_LEN ? cascade->mixes[hop]
                                                          : cascade->matchers[route->matcher]];
}

static void remember(struct omq_mix_route *route) {
    memcpy(route->entry_id, node_at(route, 0)->id, OMQ_ID_LEN);
    memcpy(route->matcher_id, node_at(route, OMQ_CASCADE_LEN)->id, OMQ_ID_LEN);
}

static bool find_cascade(struct omq_mix_route *route) {
    for (route->cascade = 0; route->cascade < route->plan->cascade_count; route->cascade++)
        if (memcmp(node_at(route, 0)->id, route->entry_id, OMQ_ID_LEN) == 0)
            return true;
    return false;
}

void omq_mix_route_resolve(struct omq_mix_route *route, const struct omq_directory *directory,
                           omq_time now, struct omq_rng rng) {
    route->directory = directory;
    route->plan = directory ? omq_directory_plan(directory, now) : NULL;
    if (!route->plan || route->plan->cascade_count == 0) {
        route->plan = NULL;
        return;
    }
    if (!find_cascade(route))
        route->cascade = omq_rng_below(rng, route->plan->cascade_count);
    route->matcher = route->plan->cascades[route->cascade].matcher_count - 1;
    while (route->matcher > 0 &&
           memcmp(node_at(route, OMQ_CASCADE_LEN)->id, route->matcher_id, OMQ_ID_LEN) != 0)
        route->matcher--;
    remember(route);
}

void omq_mix_route_advance(struct omq_mix_route *route, bool skip_cascade) {
    if (skip_cascade || ++route->matcher == route->plan->cascades[route->cascade].matcher_count) {
        route->cascade = (route->cascade + 1) % route->plan->cascade_count;
        route->matcher = 0;
    }
    remember(route);
}

const struct omq_node *omq_mix_route_entry(const struct omq_mix_route *route) {
    return route->plan ? node_at(route, 0) : NULL;
}

bool omq_mix_route_has_keys(const struct omq_mix_route *route, omq_time start) {
    for (size_t hop = 0; hop <= OMQ_CASCADE_LEN; hop++)
        if (!omq_node_key(node_at(route, hop), omq_params_epoch_at(&route->plan->params, start)))
            return false;
    return true;
}

static const uint8_t nowhere[OMQ_ID_LEN];

struct timetable {
    const struct omq_mix_route *route;
    struct omq_rng rng;
    omq_time start;
    omq_time elapsed;
};

static void add_hop(struct timetable *t, struct omq_path *path, size_t hop,
                    enum omq_route_command command, const uint8_t *next) {
    const struct omq_params *params = &t->route->plan->params;
    struct omq_route route = {.command = command};
    if (params->pace == OMQ_PACE_STEADY) {
        t->elapsed += params->delay;
        route.time = t->start + t->elapsed;
    } else if (command != OMQ_ROUTE_ANSWER) {
        route.time =
            omq_time_min(omq_rng_exponential(t->rng, params->delay), omq_params_max_wait(params));
        t->elapsed += route.time;
    }
    memcpy(route.next, next, OMQ_ID_LEN);
    path->hops[path->len].key = omq_node_key(node_at(t->route, hop), path->epoch);
    path->hops[path->len++].route = route;
}

enum omq_err omq_mix_route_wrap(const struct omq_mix_route *route, const struct omq_suite *suite,
                                struct omq_rng rng, omq_time start, struct omq_request *request,
                                struct omq_pending_request *pending, struct omq_buf *packet) {
    const struct omq_params *params = &route->plan->params;
    struct timetable t = {route, rng, start, 0};
    struct omq_path out = {.epoch = omq_params_epoch_at(params, start)}, back = out;
    size_t len = pending->fetch_slot ? OMQ_SMALL_PACKET : params->packet;
    for (size_t hop = 0; hop < OMQ_CASCADE_LEN; hop++)
        add_hop(&t, &out, hop, OMQ_ROUTE_FORWARD, node_at(route, hop + 1)->id);
    add_hop(&t, &out, OMQ_CASCADE_LEN, OMQ_ROUTE_ANSWER, nowhere);
    for (size_t hop = OMQ_CASCADE_LEN - 1; hop > 0; hop--)
        add_hop(&t, &back, hop, OMQ_ROUTE_BACK, node_at(route, hop - 1)->id);
    add_hop(&t, &back, 0, OMQ_ROUTE_DELIVER, route->link);
    pending->planned = t.elapsed;

    memcpy(request->reply_block.first_hop, node_at(route, OMQ_CASCADE_LEN - 1)->id, OMQ_ID_LEN);
    enum omq_err err =
        omq_sphinx_reply_block(suite, &request->reply_block, &pending->secret, &back, rng);
    if (!err) {
        omq_request_write(packet, len, request);
        err = omq_sphinx_wrap(suite, packet->data, len, &out, rng);
    }
    omq_wipe(&request->reply_block, sizeof request->reply_block);
    return err;
}
