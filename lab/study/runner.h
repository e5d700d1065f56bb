/* runner.h - runs the trials of scenarios on several threads. */
#pragma once

#include "lab/study/scenario.h"

struct omq_runner {
    size_t threads; /* 0 for one on each core; it changes no result */
    /* Optional. Called after each trial, by one thread at a time. */
    void (*progress)(size_t done, size_t total);
};

/* Fills one summary for each scenario. */
void omq_runner_run(const struct omq_runner *runner, const struct omq_scenario *scenarios,
                    size_t count, struct omq_summary *summaries);
uint64_t omq_trial_seed(const struct omq_scenario *scenario, size_t trial);
