#include "lab/attacks/flow.h"

#include <math.h>

#define SURPRISE 1e-5 /* the rate, as a share of the usual, where the model expects nothing */
#define TICK_SLACK 0.02
#define REAL_ON_TICK 0.01

struct omq_packet_samples omq_packet_samples_of(const struct omq_buf *lane) {
    return (struct omq_packet_samples){OMQ_ITEMS(const struct omq_packet_sample, *lane),
                                       OMQ_LENGTH(struct omq_packet_sample, *lane)};
}

static size_t count_before(struct omq_packet_samples all, double at) {
    size_t low = 0, high = all.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (all.items[middle].at < at)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct omq_packet_samples omq_packet_samples_between(const struct omq_buf *lane, double low,
                                                     double high) {
    struct omq_packet_samples all = omq_packet_samples_of(lane);
    size_t first = count_before(all, low), end = first;
    while (end < all.len && all.items[end].at <= high)
        end++;
    return end > first ? (struct omq_packet_samples){all.items + first, end - first}
                       : (struct omq_packet_samples){0};
}

static bool in_time(const struct omq_packet_sample *sample, const struct omq_puzzle *puzzle) {
    return sample->seconds >= puzzle->from && sample->seconds <= puzzle->until;
}

struct omq_packet_samples omq_packet_samples_in(const struct omq_buf *lane,
                                                const struct omq_puzzle *puzzle) {
    struct omq_packet_samples all = omq_packet_samples_of(lane);
    double low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < all.len; i++) {
        if (in_time(&all.items[i], puzzle)) {
            low = fmin(low, all.items[i].at);
            high = all.items[i].at;
        }
    }
    return omq_packet_samples_between(lane, low, high);
}

const struct omq_pseudonym *omq_find_mailbox(const struct omq_view *view,
                                             const struct omq_puzzle *puzzle) {
    const struct omq_mention *all = OMQ_ITEMS(struct omq_mention, view->subscriptions);
    for (size_t i = 0; i < OMQ_LENGTH(struct omq_mention, view->subscriptions); i++)
        for (size_t lane = 0; lane < OMQ_LANES && all[i].token == puzzle->token; lane++)
            if (omq_packet_samples_in(&all[i].by->lanes[lane], puzzle).len > 0)
                return all[i].by;
    return NULL;
}

static bool towards_matcher(enum omq_lane lane) {
    return lane == OMQ_LANE_PUBLISH || lane == OMQ_LANE_FETCH;
}

/* Under eager, no-ops leave on the tick and real requests when they like. */
static double may_be_real(const struct omq_flow *flow, const struct omq_packet_sample *sample) {
    const struct omq_design *design = &flow->view->design;
    if (design->kind != OMQ_DESIGN_EAGER || !towards_matcher(flow->lane))
        return 1;
    double ticks = sample->seconds * design->params.rate;
    return fabs(ticks - round(ticks)) < TICK_SLACK ? REAL_ON_TICK : 1;
}

static double square(double x) {
    return x * x;
}

static void fit_delay(struct omq_flow *flow) {
    const struct omq_view *view = flow->view;
    const struct omq_links *links = &view->design.links;
    double mixes = (double)view->hidden_mixes, hops = (double)view->hidden_links;
    double delay = omq_seconds(view->design.params.delay), jitter = omq_seconds(links->jitter);
    double latency = omq_seconds(links->latency);
    double mean = fmax(1e-3, mixes * delay + hops * (latency + jitter));
    double variance = fmax(1e-6, mixes * square(delay) +
                                     hops * (square(latency * links->spread) / 3 + square(jitter)));
    int sign;
    flow->shape = fmax(1, square(mean) / variance);
    flow->scale = mean / flow->shape;
    flow->log_norm = lgamma_r(flow->shape, &sign) + flow->shape * log(flow->scale);
    if (view->clock == OMQ_BY_SECOND)
        flow->reach = mean + 12 * sqrt(variance);
    else if (view->design.kind == OMQ_DESIGN_POOL)
        flow->reach =
            12 * (double)(view->design.batch + view->design.pool) / (double)view->design.batch;
}

/* How likely a packet is to stay hidden for this long. */
static double density(const struct omq_flow *flow, double wait) {
    const struct omq_design *design = &flow->view->design;
    if (flow->view->clock == OMQ_BY_SECOND)
        return exp((flow->shape - 1) * log(fmax(wait, 1e-9)) - wait / flow->scale - flow->log_norm);
    if (design->kind != OMQ_DESIGN_POOL)
        return 1;
    double leaves = (double)design->batch / (double)(design->batch + design->pool);
    return leaves * pow(1 - leaves, wait);
}

void omq_flow_open(struct omq_flow *flow, const struct omq_view *view,
                   const struct omq_puzzle *puzzle, enum omq_lane lane) {
    size_t count = view->gateway_count;
    double total = 0, watched = 0, low = INFINITY, high = -INFINITY;
    *flow = (struct omq_flow){view, lane, omq_alloc(count, sizeof(double)),
                              .rates = omq_alloc(count, sizeof(double))};
    fit_delay(flow);
    for (size_t g = 0; g < count; g++) {
        struct omq_packet_samples all = omq_packet_samples_of(&view->gateways[g].lanes[lane]);
        for (size_t i = 0; i < all.len; i++) {
            if (!in_time(&all.items[i], puzzle))
                continue;
            flow->counts[g] += may_be_real(flow, &all.items[i]);
            low = fmin(low, all.items[i].at);
            high = fmax(high, all.items[i].at);
        }
        total += flow->counts[g];
        watched += view->gateways[g].watched;
    }
    flow->span =
        view->clock == OMQ_BY_SECOND ? puzzle->until - puzzle->from : fmax(1, high - low + 1);
    for (size_t g = 0; g < count; g++)
        if (!view->gateways[g].watched)
            flow->counts[g] = total > 0 ? total / watched : 1;
}

void omq_flow_close(struct omq_flow *flow) {
    free(flow->counts);
    free(flow->rates);
}

const double *omq_flow_rates(struct omq_flow *flow, double at) {
    bool before = towards_matcher(flow->lane);
    for (size_t g = 0; g < flow->view->gateway_count; g++) {
        const struct omq_gateway_view *gateway = &flow->view->gateways[g];
        struct omq_packet_samples near =
            omq_packet_samples_between(&gateway->lanes[flow->lane], before ? at - flow->reach : at,
                                       before ? at : at + flow->reach);
        flow->rates[g] = (gateway->watched ? SURPRISE : flow->counts[g]) / flow->span;
        for (size_t i = 0; i < near.len; i++)
            flow->rates[g] +=
                may_be_real(flow, &near.items[i]) * density(flow, fabs(at - near.items[i].at));
    }
    return flow->rates;
}

/* A gateway that sends more is more often near any packet. That counts once, for the first. */
static void follow_upload(struct omq_flow *flow, struct omq_packet_samples upload, bool first,
                          double *logs) {
    for (size_t i = 0; i < upload.len; i++, first = false) {
        const double *rates = omq_flow_rates(flow, upload.items[i].at);
        for (size_t g = 0; g < flow->view->gateway_count; g++)
            logs[g] += log(rates[g] / (first ? 1 : fmax(1, flow->counts[g])));
    }
}

void omq_flow_find_publisher(const struct omq_view *view, const struct omq_puzzle *puzzle,
                             double *logs) {
    const struct omq_mention *events = OMQ_ITEMS(struct omq_mention, view->events);
    size_t count = OMQ_LENGTH(struct omq_mention, view->events), e = 0;
    while (e < count && events[e].event != puzzle->event)
        e++;
    if (e == count || events[e].seconds > puzzle->until)
        return;
    /* In rounds, a reply only mirrors its request. */
    enum omq_lane lanes[] = {OMQ_LANE_PUBLISH, OMQ_LANE_ACK};
    for (size_t i = 0; i < (view->clock == OMQ_BY_SECOND ? 2 : 1); i++) {
        struct omq_flow flow;
        omq_flow_open(&flow, view, puzzle, lanes[i]);
        follow_upload(&flow, omq_packet_samples_in(&events[e].by->lanes[lanes[i]], puzzle), i == 0,
                      logs);
        omq_flow_close(&flow);
    }
}
