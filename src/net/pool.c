#include "net/pool.h"

#include <event2/event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/deque.h"
#include "base/mem.h"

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
    struct worker *workers;
    size_t worker_count;
    int wake_fd;
    struct event *woken;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t has_work, is_idle;
    struct omq_deque tasks; /* every task that has not come back, oldest first */
    size_t started;         /* how many of those a worker has taken */
    size_t unfinished;
    bool stopping;
};

size_t omq_pool_cores(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
}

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
        eventfd_write(pool->wake_fd, 1);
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

static void hand_back(struct omq_pool *pool) {
    for (struct task *task; (task = take_finished(pool));) {
        pool->handler.done(pool->handler.ctx, task->job);
        free(task);
    }
}

static void on_woken(evutil_socket_t fd, short what, void *ctx) {
    eventfd_t count;
    (void)what;
    eventfd_read(fd, &count);
    hand_back(ctx);
}

/* Workers block every signal, so that signals reach the event loop. */
static void start_workers(struct omq_pool *pool) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (size_t i = 0; i < pool->worker_count; i++) {
        pool->workers[i].pool = pool;
        int error = pthread_create(&pool->workers[i].thread, NULL, run_worker, &pool->workers[i]);
        OMQ_ASSERT(error == 0);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct omq_pool *omq_pool_new(struct event_base *base, size_t workers,
                              const struct omq_pool_handler *handler) {
    OMQ_ASSERT(workers >= 1 && workers <= OMQ_POOL_MAX_WORKERS);
    struct omq_pool *pool = omq_alloc(1, sizeof *pool);
    pool->handler = *handler;
    pool->workers = omq_alloc(workers, sizeof *pool->workers);
    pool->worker_count = workers;
    pool->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    pool->woken = event_new(base, pool->wake_fd, EV_READ | EV_PERSIST, on_woken, pool);
    OMQ_ASSERT(pool->wake_fd >= 0 && pool->woken);
    event_add(pool->woken, NULL);
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->has_work, NULL);
    pthread_cond_init(&pool->is_idle, NULL);
    start_workers(pool);
    return pool;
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
    event_free(pool->woken);
    close(pool->wake_fd);
    pthread_cond_destroy(&pool->is_idle);
    pthread_cond_destroy(&pool->has_work);
    pthread_mutex_destroy(&pool->lock);
    omq_deque_free(&pool->tasks);
    free(pool->workers);
    free(pool);
}
