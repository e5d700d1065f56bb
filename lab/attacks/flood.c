/* The flood attack publishes bursts on a topic, and looks for the link that swells with them. */
#include <math.h>

#include "lab/attacks/flow.h"
#include "lab/attacks/reads.h"

#define BINS 2048
#define STAGES 3 /* the delay from publish to link is taken to be this many exponential waits */
#define ROOM_FOR_HEADERS 512

struct settings {
    uint64_t burst;
    omq_time every;
};

static const struct omq_config_key keys[] = {
    {"burst", OMQ_CONFIG_COUNT, offsetof(struct settings, burst), "16",
     "The events in one burst; each fills a packet.", 1, 1000},
    {"every", OMQ_CONFIG_DURATION, offsetof(struct settings, every), "15s",
     "The mean time between bursts.", (double)OMQ_SECOND, (double)OMQ_DAY},
    {0},
};

static void burst(void *ctx, void *data) {
    struct omq_actor *actor = ctx;
    const struct settings *settings = actor->settings;
    omq_time next =
        actor->event_queue->now + settings->every / 2 + omq_rng_below(actor->rng, settings->every);
    (void)data;
    for (uint64_t i = 0; i < settings->burst; i++)
        actor->publish(actor->ctx, omq_rng_u64(actor->rng),
                       actor->design->params.packet - ROOM_FOR_HEADERS);
    if (next < actor->until)
        omq_event_queue_add(actor->event_queue, next, burst, actor, NULL, 0);
}

static void plan(struct omq_actor *actor) {
    omq_event_queue_add(actor->event_queue, actor->from, burst, actor, NULL, 0);
}

static size_t bin_of(const struct omq_puzzle *puzzle, double seconds) {
    double place = (seconds - puzzle->from) / (puzzle->until - puzzle->from);
    return place >= 0 && place < 1 ? (size_t)(place * BINS) : BINS;
}

/* Fills each bin with the packets that the topic's events should add to its subscriber's link. */
static double expect(const struct omq_view *view, const struct omq_puzzle *puzzle, double delay,
                     double extra[static BINS + 1]) {
    const struct omq_mention *events = OMQ_ITEMS(struct omq_mention, view->published);
    double passes = 1 - exp(-(puzzle->until - puzzle->from) / BINS / (delay / STAGES));
    double waiting[STAGES] = {0}, total = 0;
    memset(extra, 0, (BINS + 1) * sizeof *extra);
    for (size_t e = 0; e < OMQ_LENGTH(struct omq_mention, view->published); e++)
        if (events[e].token == puzzle->token)
            extra[bin_of(puzzle, events[e].seconds)] +=
                ceil((double)events[e].size / (double)view->design.params.packet);
    for (size_t bin = 0; bin < BINS; bin++) {
        for (size_t stage = 0; stage < STAGES; stage++) {
            waiting[stage] += extra[bin];
            extra[bin] = waiting[stage] * passes;
            waiting[stage] -= extra[bin];
        }
        total += extra[bin];
    }
    extra[BINS] = 0;
    return total;
}

/* The packets that an ordinary link gets in one bin. */
static double background(const struct omq_view *view, const struct omq_puzzle *puzzle) {
    struct omq_flow flow;
    omq_flow_open(&flow, view, puzzle, OMQ_LANE_EVENTS);
    double usual = omq_median(flow.counts, view->gateway_count).value;
    omq_flow_close(&flow);
    return fmax(0.5, usual) / BINS;
}

/* The log-likelihood ratio of a Poisson stream with a share of `extra` in it, to one without. */
static double swelling(const struct omq_buf *lane, const struct omq_puzzle *puzzle,
                       const double *extra, double gain) {
    struct omq_packet_samples link = omq_packet_samples_of(lane);
    double ratio = 0;
    for (size_t i = 0; i < link.len; i++) {
        double expected = extra[bin_of(puzzle, link.items[i].seconds)];
        ratio += expected > 0 ? log1p(gain * expected) : 0;
    }
    return ratio;
}

/* The attacker knows neither how fast a burst drains nor how much of it shows, so it averages over
 * both. A likelihood ratio of 1 is added for the chance that none of it shows. */
static void infer(const struct omq_view *view, const struct omq_puzzle *puzzle, double *logs) {
    static const double delays[] = {0.3, 0.6, 1.2, 2.5, 5, 10}, shares[] = {1, 0.4};
    size_t models = OMQ_COUNT(delays) * OMQ_COUNT(shares);
    double *extra = omq_alloc(BINS + 1, sizeof *extra), usual = background(view, puzzle);
    for (size_t d = 0; d < OMQ_COUNT(delays); d++) {
        double total = expect(view, puzzle, delays[d], extra);
        for (size_t g = 0; g < view->gateway_count; g++) {
            const struct omq_gateway_view *gateway = &view->gateways[g];
            for (size_t s = 0; s < OMQ_COUNT(shares); s++) {
                double ratio = !gateway->watched ? 0
                                                 : swelling(&gateway->lanes[OMQ_LANE_EVENTS],
                                                            puzzle, extra, shares[s] / usual) -
                                                       shares[s] * total;
                logs[g] = omq_log_sum(logs[g], ratio - log((double)models));
            }
        }
    }
    free(extra);
    omq_reads_find_follower(view, puzzle, logs);
}

const struct omq_attack omq_attack_flood = {
    .name = "flood",
    .summary = "A member publishes bursts on a topic, while an observer looks for the link that "
               "swells with them.",
    .targets = 1U << OMQ_TARGET_SUBSCRIBER,
    .defaults = "[adversary]\nmixes = none\nmatcher = no\nmember = yes\n",
    .section = "flood",
    .keys = keys,
    .settings_size = sizeof(struct settings),
    .analysis =
        &(const struct omq_analysis){.needs = OMQ_POWER_MEMBER, .plan = plan, .infer = infer},
};
