#include "lab/attacks/analysis.h"
#include "lab/tree/rig.h"

const struct omq_attack *const omq_attacks[] = {
    &omq_attack_timing,
    &omq_attack_flood,
    &omq_attack_intersection,
    &omq_attack_start,
    &omq_attack_disclosure,
    &omq_attack_n_minus_1,
    &omq_attack_frequency,
    &omq_attack_join,
    &omq_attack_replay,
    &omq_attack_plant,
    &omq_attack_damage,
    &omq_attack_fork,
    /* Attacks that share a section stand together. */
    &omq_attack_leaf,
    &omq_attack_first_spy,
    &omq_attack_predecessor,
    NULL,
};
