/* The frequency attack names a subscription's topic, from how often each token passes the matcher
 * and how popular each topic is known to be. Each token stands for one topic and no other, so what
 * is learnt of the rest sharpens the guess. */
#include <math.h>

#include "lab/attacks/analysis.h"

#define ROUNDS 40

/* Counts the events of each token, the puzzle's first, and returns the total. */
static double count_tokens(const struct omq_view *view, const struct omq_puzzle *puzzle,
                           double *counts) {
    const struct omq_mention *events = OMQ_ITEMS(struct omq_mention, view->events);
    size_t len = OMQ_LENGTH(struct omq_mention, view->events), total = 0, row = 0;
    uint64_t *tokens = omq_alloc(len, sizeof *tokens);
    for (size_t e = 0; e < len; e++)
        if (events[e].seconds >= puzzle->from && events[e].seconds <= puzzle->until)
            tokens[total++] = events[e].token ^ puzzle->token;
    qsort(tokens, total, sizeof *tokens, omq_compare_u64);
    for (size_t i = 0; i < total; i++) {
        row += tokens[i] != (i > 0 ? tokens[i - 1] : 0);
        if (row < puzzle->candidates)
            counts[row]++;
    }
    free(tokens);
    return (double)total;
}

static void normalize(double *cells, size_t count, size_t stride) {
    double sum = 1e-300;
    for (size_t i = 0; i < count; i++)
        sum += cells[i * stride];
    for (size_t i = 0; i < count; i++)
        cells[i * stride] /= sum;
}

/* Sinkhorn's scaling of the table of tokens by topics approximates the matching's marginals. */
static void infer(const struct omq_view *view, const struct omq_puzzle *puzzle, double *logs) {
    size_t n = puzzle->candidates;
    double *counts = omq_alloc(n, sizeof *counts), *table = omq_alloc(n * n, sizeof *table);
    double total = count_tokens(view, puzzle, counts);
    for (size_t token = 0; token < n; token++) {
        for (size_t topic = 0; topic < n; topic++) {
            double expected = total * puzzle->popularity[topic] + 1e-9;
            table[token * n + topic] = counts[token] * log(expected) - expected;
        }
        omq_belief_from_logs(&table[token * n], n);
    }
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t token = 0; token < n; token++)
            normalize(&table[token * n], n, 1);
        for (size_t topic = 0; topic < n; topic++)
            normalize(&table[topic], n, n);
    }
    for (size_t topic = 0; topic < n; topic++)
        logs[topic] = log(table[topic]);
    free(counts);
    free(table);
}

const struct omq_attack omq_attack_frequency = {
    .name = "frequency",
    .summary = "The matcher, which knows how popular each topic is, names a token's topic from "
               "how often its token passes.",
    .targets = 1U << OMQ_TARGET_SUBSCRIPTION,
    .defaults = "[scenario]\ntarget = subscription\n[workload]\ntopics = 20\nskew = 1\n"
                "interval = 2s\n[adversary]\nobserver = none\nmixes = none\n",
    .analysis = &(const struct omq_analysis){.needs = OMQ_POWER_MATCHER, .infer = infer},
};
