/* experiment.h - one trial of an attack that analyses a view, on the simulated network. */
#ifndef OMQ_LAB_STUDY_EXPERIMENT_H
#define OMQ_LAB_STUDY_EXPERIMENT_H

#include "lab/study/scenario.h"

/* Refuses an adversary that lacks what the attack needs, and a trial too large to hold. */
OMQ_MUST_USE enum omq_err omq_experiment_check(const struct omq_scenario *scenario,
                                               struct omq_diag *diag);
void omq_experiment_run(const struct omq_scenario *scenario, uint64_t seed, struct omq_trial *out);

#endif
