#include "net/pool.h"

#include "base/deque.h"
#include "base/mem.h"
#include "base/thread.h"
#include "base/wakeup.h"

struct task {
    void *job;
    bool finished;
};

struct worker {
    struct omq_pool *pool;
    pthread_t thread;
};

struct omq_pool {
    struct omq_pool_handler handler;
    struct worker workers[OMQ_POOL_MAX_WORKERS];
    size_t worker_count;
    struct omq_wakeup *wakeup;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work, is_idle;
    struct omq_deque tasks; /* every task that has not come back, oldest first */
    size_t started;         /* how many of those a worker has taken */
    size_t unfinished;
    bool stopping;
};

static struct task *next_task(struct omq_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (pool->started == pool->tasks.len && !pool->stopping)
        pthread_cond_wait(&pool->has_work, &pool->lock);
    struct task *task = omq_deque_at(&pool->tasks, pool->started);
    if (task)
        pool->started++;
    pthread_mutex_unlock(&pool->lock);
    return task;
}

static void finish_task(struct omq_pool *pool, struct task *task) {
    pthread_mutex_lock(&pool->lock);
    task->finished = true;
    bool is_oldest = omq_deque_at(&pool->tasks, 0) == task;
    if (--pool->unfinished == 0)
        pthread_cond_signal(&pool->is_idle);
    pthread_mutex_unlock(&pool->lock);
    if (is_oldest)
        omq_wakeup_signal(pool->wakeup);
}

static void *run_worker(void *arg) {
    struct worker *worker = arg;
    struct omq_pool *pool = worker->pool;
    for (struct task *task; (task = next_task(pool));) {
        pool->handler.work(pool->handler.ctx, (size_t)(worker - pool->workers), task->job);
        finish_task(pool, task);
    }
    return NULL;
}

/* The oldest task, if it has finished. */
static struct task *take_finished(struct omq_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    struct task *task = omq_deque_at(&pool->tasks, 0);
    if (task && task->finished) {
        omq_deque_pop(&pool->tasks);
        pool->started--;
    } else {
        task = NULL;
    }
    pthread_mutex_unlock(&pool->lock);
    return task;
}

static void hand_back(void *ctx) {
    struct omq_pool *pool = ctx;
    for (struct task *task; (task = take_finished(pool));) {
        pool->handler.done(pool->handler.ctx, task->job);
        free(task);
    }
}

enum omq_err omq_pool_new(struct omq_pool **out, struct event_base *base, size_t workers,
                          const struct omq_pool_handler *handler, struct omq_diag *diag) {
    OMQ_ASSERT(workers >= 1 && workers <= OMQ_POOL_MAX_WORKERS);
    struct omq_pool *pool = omq_alloc(1, sizeof *pool);
    *pool = (struct omq_pool){.handler = *handler,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .has_work = PTHREAD_COND_INITIALIZER,
                              .is_idle = PTHREAD_COND_INITIALIZER};
    enum omq_err err = omq_wakeup_new(&pool->wakeup, base, hand_back, pool, diag);
    while (err == OMQ_OK && pool->worker_count < workers) {
        struct worker *worker = &pool->workers[pool->worker_count];
        worker->pool = pool;
        err = omq_thread_start(&worker->thread, run_worker, worker, diag);
        if (err == OMQ_OK)
            pool->worker_count++;
    }
    if (err == OMQ_OK)
        *out = pool;
    else
        omq_pool_free(pool);
    return err;
}

void omq_pool_submit(struct omq_pool *pool, void *job) {
    struct task *task = omq_alloc(1, sizeof *task);
    task->job = job;
    pthread_mutex_lock(&pool->lock);
    omq_deque_push(&pool->tasks, task);
    pool->unfinished++;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_signal(&pool->has_work);
}

void omq_pool_settle(struct omq_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    while (pool->unfinished > 0)
        pthread_cond_wait(&pool->is_idle, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}

void omq_pool_free(struct omq_pool *pool) {
    if (!pool)
        return;
    /* Only this thread changes the length, so reading it needs no lock. */
    while (pool->tasks.len > 0) {
        omq_pool_settle(pool);
        hand_back(pool);
    }
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_mutex_unlock(&pool->lock);
    pthread_cond_broadcast(&pool->has_work);
    for (size_t i = 0; i < pool->worker_count; i++)
        pthread_join(pool->workers[i].thread, NULL);
    omq_wakeup_free(pool->wakeup);
    pthread_cond_destroy(&pool->is_idle);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    omq_deque_free(&pool->tasks);
    free(pool);
}
