#include "lab/view/view.h"

#include <math.h>

#include "lab/view/tracer.h"

/* A corrupt mix between two honest ones counts as hidden too. */
static void find_hidden_part(struct omq_view *view) {
    size_t first = 1, last = omq_design_is_product(&view->design) ? OMQ_CASCADE_LEN : 1;
    while (first <= last && omq_view_runs(view, first))
        first++;
    while (first <= last && omq_view_runs(view, last))
        last--;
    view->hidden_mixes = view->design.kind == OMQ_DESIGN_TOR ? 0 : last + 1 - first;
    if (view->hidden_mixes == 0)
        view->hidden_links = view->design.kind == OMQ_DESIGN_TOR;
    else if (view->adversary.observer == OMQ_OBSERVER_GLOBAL)
        view->hidden_links = view->hidden_mixes - 1;
    else
        view->hidden_links = view->hidden_mixes + 1;
}

static enum omq_view_clock choose_clock(const struct omq_view *view) {
    enum omq_design_kind kind = view->design.kind;
    if (view->hidden_mixes + view->hidden_links == 0)
        return OMQ_BY_PACKET;
    if (kind == OMQ_DESIGN_THRESHOLD || kind == OMQ_DESIGN_POOL)
        return OMQ_BY_FLUSH;
    return kind == OMQ_DESIGN_STEADY ? OMQ_BY_ROUND : OMQ_BY_SECOND;
}

struct omq_view *omq_view_new(const struct omq_design *design,
                              const struct omq_adversary *adversary, size_t gateways,
                              omq_time origin) {
    struct omq_view *view = omq_alloc(1, sizeof *view);
    *view = (struct omq_view){*design, *adversary, origin, .gateway_count = gateways};
    /* A model's one mix stands for the honest mix of a cascade. */
    if (!omq_design_is_product(design))
        view->adversary.mixes = 0;
    find_hidden_part(view);
    view->clock = choose_clock(view);
    view->gateways = omq_alloc(gateways, sizeof *view->gateways);
    /* The entry mix is granted both ends of its links, and to know whose they are. */
    bool all = adversary->observer == OMQ_OBSERVER_GLOBAL || omq_view_runs(view, 1);
    double reach = adversary->observer == OMQ_OBSERVER_LOCAL ? adversary->reach : 0;
    for (size_t g = 0; g < gateways; g++)
        view->gateways[g].watched = all || (double)((g + gateways - adversary->first % gateways) %
                                                    gateways) < round(reach * (double)gateways);
    view->tracer = omq_tracer_new(view);
    return view;
}

void omq_view_free(struct omq_view *view) {
    if (!view)
        return;
    omq_tracer_free(view->tracer);
    for (size_t g = 0; g < view->gateway_count; g++) {
        omq_buf_free(&view->gateways[g].sessions);
        for (size_t lane = 0; lane < OMQ_LANES; lane++)
            omq_buf_free(&view->gateways[g].lanes[lane]);
    }
    omq_buf_free(&view->subscriptions);
    omq_buf_free(&view->events);
    omq_buf_free(&view->published);
    free(view->gateways);
    free(view);
}

static double seconds_of(const struct omq_view *view, const struct omq_observation *s) {
    return omq_seconds(omq_time_since(s->time, view->origin));
}

static void mention(struct omq_view *view, struct omq_buf *list, const struct omq_observation *s) {
    struct omq_mention mention = {seconds_of(view, s), s->value, s->mark, s->size};
    if (s->place == OMQ_PLACE_MATCHER)
        mention.by = omq_tracer_pseudonym(view->tracer, s->name);
    omq_buf_put(list, &mention, sizeof mention);
}

static void note_link(struct omq_buf *sessions, bool up, double seconds) {
    size_t count = OMQ_LENGTH(struct omq_online_period, *sessions);
    if (count > 0) {
        struct omq_online_period *last = &OMQ_ITEMS(struct omq_online_period, *sessions)[count - 1];
        last->down = fmin(last->down, seconds);
    }
    if (up)
        omq_buf_put(sessions, &(struct omq_online_period){seconds, INFINITY},
                    sizeof(struct omq_online_period));
}

static bool is_packet(const struct omq_observation *s) {
    return s->kind == OMQ_SAW_SEND || s->kind == OMQ_SAW_STANDBY || s->kind == OMQ_SAW_ARRIVAL;
}

static void see_gateway(struct omq_view *view, const struct omq_observation *s) {
    struct omq_gateway_view *gateway = &view->gateways[s->gateway];
    if (s->kind == OMQ_SAW_EVENT && view->adversary.member)
        mention(view, &view->published, s);
    else if (gateway->watched && (s->kind == OMQ_SAW_LINK_UP || s->kind == OMQ_SAW_LINK_DOWN))
        note_link(&gateway->sessions, s->kind == OMQ_SAW_LINK_UP, seconds_of(view, s));
    else if (gateway->watched && is_packet(s))
        omq_tracer_see(view->tracer, s);
}

/* A link is encrypted, but it keeps its order: so an observer can tell a packet at one end from its
 * mark at the other. It is granted each packet's round, and which were too late for it, since the
 * batches and their sizes show those. What it cannot learn is what a node makes of the packet. */
static void see_from_outside(struct omq_view *view, const struct omq_observation *s) {
    struct omq_observation outside = *s;
    outside.name = 0;
    if (view->adversary.observer == OMQ_OBSERVER_GLOBAL && is_packet(s))
        omq_tracer_see(view->tracer, &outside);
}

void omq_view_see(struct omq_view *view, const struct omq_observation *s) {
    if (s->place == OMQ_PLACE_GATEWAY)
        see_gateway(view, s);
    else if (!omq_view_runs(view, s->place))
        see_from_outside(view, s);
    else if (s->place != OMQ_PLACE_MATCHER && !is_packet(s))
        return;
    else if (s->kind == OMQ_SAW_EVENT)
        mention(view, &view->events, s);
    else if (s->kind == OMQ_SAW_SUBSCRIPTION)
        mention(view, &view->subscriptions, s);
    else if (s->kind == OMQ_SAW_CLOSE)
        omq_tracer_pseudonym(view->tracer, s->name)->closed = true;
    else
        omq_tracer_see(view->tracer, s);
}

void omq_view_finish(struct omq_view *view) {
    omq_tracer_finish(view->tracer);
}
