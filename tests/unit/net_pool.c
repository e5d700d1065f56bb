/* Also meant for ThreadSanitizer. */
#include "net/pool.h"

#include <event2/event.h>
#include <pthread.h>

#include "net/timer.h"
#include "tests/support/unit.h"

#define WORKERS 4
#define JOBS 5000

struct run {
    struct omq_pool *pool;
    size_t jobs[JOBS], submitted, returned;
    size_t worked[WORKERS];
    pthread_barrier_t *meeting; /* if set, no job ends until every worker has one */
};

static void work(void *ctx, size_t worker, void *job) {
    struct run *run = ctx;
    if (run->meeting)
        pthread_barrier_wait(run->meeting);
    run->worked[worker]++;
    (*(size_t *)job)++;
}

static void submit(struct run *run) {
    omq_pool_submit(run->pool, &run->jobs[run->submitted++]);
}

static void done(void *ctx, void *job) {
    struct run *run = ctx;
    assert_ptr_equal(job, &run->jobs[run->returned++]);
    assert_int_equal(*(size_t *)job, 1);
    if (!run->meeting && run->submitted < JOBS)
        submit(run);
}

static void jobs_come_back_once_and_in_order(void **state) {
    static struct run run;
    struct event_base *base = omq_loop_new();
    (void)state;
    assert_ok(omq_pool_new(&run.pool, base, WORKERS,
                           &(struct omq_pool_handler){.ctx = &run, .work = work, .done = done},
                           NULL));
    while (run.submitted < 50)
        submit(&run);
    while (run.returned < JOBS / 2)
        event_base_loop(base, EVLOOP_ONCE);
    omq_pool_free(run.pool);
    assert_int_equal(run.returned, JOBS);
    event_base_free(base);
}

static void workers_run_side_by_side_and_settle(void **state) {
    static struct run run;
    pthread_barrier_t meeting;
    struct event_base *base = omq_loop_new();
    (void)state;
    pthread_barrier_init(&meeting, NULL, WORKERS);
    run.meeting = &meeting;
    assert_ok(omq_pool_new(&run.pool, base, WORKERS,
                           &(struct omq_pool_handler){.ctx = &run, .work = work, .done = done},
                           NULL));
    while (run.submitted < WORKERS)
        submit(&run);
    omq_pool_settle(run.pool);
    for (size_t i = 0; i < WORKERS; i++)
        assert_int_equal(run.worked[i], 1);
    assert_int_equal(run.returned, 0);
    omq_pool_free(run.pool);
    pthread_barrier_destroy(&meeting);
    event_base_free(base);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(jobs_come_back_once_and_in_order),
        cmocka_unit_test(workers_run_side_by_side_and_settle),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
