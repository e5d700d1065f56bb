#include "lab/oracles/long_term.h"

#include <math.h>

#include "lab/attacks/analysis.h"
#include "lab/sim/seeded.h"

#define DISCLOSURE_TRIALS 20
#define DISCLOSURE_ROUNDS 2000
#define INTERSECTION_TRIALS 200
#define TOKEN 1

/* The spread of one recipient's count in one round, from the sums over a group of them. */
struct group {
    double members, sum, squares;
};

static double mean_of(struct group g) {
    return g.sum / (g.members * DISCLOSURE_ROUNDS);
}

static double deviation_of(struct group g) {
    return sqrt(g.squares / (g.members * DISCLOSURE_ROUNDS) - mean_of(g) * mean_of(g));
}

struct omq_estimate omq_disclosure_rounds(size_t partners, size_t recipients, size_t batch,
                                          double deviations, uint64_t seed) {
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, seed);
    struct omq_tally rounds = {0};
    size_t *outputs = omq_alloc(batch, sizeof *outputs);
    double *counts = omq_alloc(recipients, sizeof *counts);
    for (size_t trial = 0; trial < DISCLOSURE_TRIALS; trial++) {
        struct group friends = {(double)partners}, strangers = {(double)(recipients - partners)};
        for (size_t round = 0; round < DISCLOSURE_ROUNDS; round++) {
            for (size_t i = 0; i < batch; i++) {
                outputs[i] = omq_rng_below(rng, i == 0 ? partners : recipients);
                counts[outputs[i]]++;
            }
            for (size_t i = 0; i < batch; i++) {
                struct group *group = outputs[i] < partners ? &friends : &strangers;
                group->sum += counts[outputs[i]];
                group->squares += counts[outputs[i]] * counts[outputs[i]];
                counts[outputs[i]] = 0;
            }
        }
        double root = deviations * (deviation_of(friends) + deviation_of(strangers)) /
                      (mean_of(friends) - mean_of(strangers));
        omq_tally_add(&rounds, root * root);
    }
    free(outputs);
    free(counts);
    return omq_tally_mean(&rounds);
}

/* Those who are on come and go together, so that only their presence tells them apart. */
static void observe(struct omq_view *view, omq_time start, double online, struct omq_rng rng) {
    static const enum omq_observation_kind at_broker[] = {OMQ_SAW_ARRIVAL, OMQ_SAW_REQUEST,
                                                          OMQ_SAW_SUBSCRIPTION, OMQ_SAW_CLOSE};
    uint64_t mailbox = omq_rng_u64(rng);
    for (uint32_t g = 0; g < view->gateway_count; g++)
        if (g == 0 || omq_rng_unit(rng) < online)
            omq_view_see(view, &(struct omq_observation){start, OMQ_SAW_LINK_UP, .gateway = g});
    for (size_t i = 0; i < OMQ_COUNT(at_broker); i++)
        omq_view_see(view,
                     &(struct omq_observation){start + OMQ_SECOND, at_broker[i], OMQ_PLACE_MATCHER,
                                               .name = mailbox, .value = TOKEN});
    for (uint32_t g = 0; g < view->gateway_count; g++)
        omq_view_see(
            view, &(struct omq_observation){start + OMQ_SECOND, OMQ_SAW_LINK_DOWN, .gateway = g});
}

struct omq_estimate omq_intersection_set(size_t users, double online, size_t observations,
                                         uint64_t seed) {
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, seed);
    struct omq_design design = {OMQ_DESIGN_TOR, .params.rate = 1, .links.latency = OMQ_SECOND};
    struct omq_adversary adversary = {OMQ_OBSERVER_GLOBAL, .matcher = true};
    struct omq_puzzle puzzle = {
        .token = TOKEN, .until = omq_seconds(observations * OMQ_MINUTE), .candidates = users};
    struct omq_tally sets = {0};
    double *belief = omq_alloc(users, sizeof *belief);
    bool *truth = omq_alloc(users, sizeof *truth);
    truth[0] = true;
    for (size_t trial = 0; trial < INTERSECTION_TRIALS; trial++) {
        struct omq_view *view = omq_view_new(&design, &adversary, users, 0);
        for (size_t s = 0; s < observations; s++)
            observe(view, s * OMQ_MINUTE, online, rng);
        omq_view_finish(view);
        memset(belief, 0, users * sizeof *belief);
        omq_attack_intersection.analysis->infer(view, &puzzle, belief);
        omq_belief_from_logs(belief, users);
        omq_tally_add(&sets, omq_figures_score(belief, truth, users).of[OMQ_FIGURE_SET]);
        omq_view_free(view);
    }
    free(belief);
    free(truth);
    return omq_tally_mean(&sets);
}
