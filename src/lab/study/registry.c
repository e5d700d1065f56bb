#include "lab/attacks/analysis.h"

const struct omq_attack *const omq_attacks[] = {
    &omq_attack_timing,
    &omq_attack_flood,
    &omq_attack_intersection,
    &omq_attack_disclosure,
    &omq_attack_n_minus_1,
    &omq_attack_frequency,
    /* Attacks that share a section stand together. */
    NULL,
};
