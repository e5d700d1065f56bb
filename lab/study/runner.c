#include "lab/study/runner.h"

#include "base/thread.h"
#include "lab/sim/seeded.h"
#include "lab/study/experiment.h"

struct progress {
    struct omq_trial *trials; /* kept only while some are running */
    size_t finished;
};

struct work {
    const struct omq_runner *runner;
    const struct omq_scenario *scenarios;
    struct omq_summary *summaries;
    struct progress *progress;
    size_t count, total;
    pthread_mutex_t lock; /* over `progress` and what follows */
    size_t scenario, trial, done;
};

uint64_t omq_trial_seed(const struct omq_scenario *scenario, size_t trial) {
    struct omq_seeded seeded;
    return omq_rng_u64(omq_seeded_rng(&seeded, scenario->seed)) + trial;
}

static void finish(struct work *work, size_t s) {
    struct progress *progress = &work->progress[s];
    if (++progress->finished == work->scenarios[s].trials) {
        omq_summarize(&work->summaries[s], progress->trials, progress->finished);
        free(progress->trials);
        progress->trials = NULL;
    }
    if (work->runner->progress)
        work->runner->progress(++work->done, work->total);
}

static void *run_trials(void *ctx) {
    struct work *work = ctx;
    pthread_mutex_lock(&work->lock);
    while (work->scenario < work->count) {
        size_t s = work->scenario, t = work->trial++;
        const struct omq_scenario *scenario = &work->scenarios[s];
        if (t == 0)
            work->progress[s].trials = omq_alloc(scenario->trials, sizeof(struct omq_trial));
        if (work->trial == scenario->trials) {
            work->scenario++;
            work->trial = 0;
        }
        struct omq_trial *trial = &work->progress[s].trials[t];
        pthread_mutex_unlock(&work->lock);
        if (scenario->attack->trial)
            scenario->attack->trial(scenario, omq_trial_seed(scenario, t), trial);
        else
            omq_experiment_run(scenario, omq_trial_seed(scenario, t), trial);
        pthread_mutex_lock(&work->lock);
        finish(work, s);
    }
    pthread_mutex_unlock(&work->lock);
    return NULL;
}

void omq_runner_run(const struct omq_runner *runner, const struct omq_scenario *scenarios,
                    size_t count, struct omq_summary *summaries) {
    struct work work = {.runner = runner,
                        .scenarios = scenarios,
                        .summaries = summaries,
                        .progress = omq_alloc(count, sizeof *work.progress),
                        .count = count,
                        .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t s = 0; s < count; s++)
        work.total += scenarios[s].trials;
    size_t wanted = runner->threads ? runner->threads : omq_thread_cores(), started = 0;
    pthread_t *threads = omq_alloc(wanted, sizeof *threads);
    /* This thread works too, so the run goes on even if no other can be started. */
    while (started + 1 < OMQ_MIN(wanted, work.total) &&
           omq_thread_start(&threads[started], run_trials, &work, NULL) == OMQ_OK)
        started++;
    run_trials(&work);
    while (started > 0)
        pthread_join(threads[--started], NULL);
    free(threads);
    free(work.progress);
}
