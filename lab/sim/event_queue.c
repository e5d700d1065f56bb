#include "lab/sim/event_queue.h"

#include "base/mem.h"

struct task {
    void (*run)(void *ctx, void *data);
    void *ctx;
    max_align_t data[];
};

void *omq_event_queue_add(struct omq_event_queue *event_queue, omq_time when,
                          void (*run)(void *ctx, void *data), void *ctx, const void *data,
                          size_t len) {
    struct task *task = omq_realloc(NULL, 1, sizeof *task + len);
    task->run = run;
    task->ctx = ctx;
    if (data)
        memcpy(task->data, data, len);
    omq_heap_push(&event_queue->tasks, OMQ_MAX(when, event_queue->now), event_queue->serial++,
                  task);
    return task->data;
}

void omq_event_queue_run(struct omq_event_queue *event_queue, omq_time until) {
    for (;;) {
        omq_time when = omq_heap_next(&event_queue->tasks);
        struct task *task = omq_heap_pop(&event_queue->tasks, until);
        if (!task)
            break;
        event_queue->now = when;
        task->run(task->ctx, task->data);
        free(task);
    }
    event_queue->now = OMQ_MAX(event_queue->now, until);
}

void omq_event_queue_free(struct omq_event_queue *event_queue) {
    for (size_t i = 0; i < event_queue->tasks.len; i++)
        free(event_queue->tasks.items[i].value);
    omq_heap_free(&event_queue->tasks);
}
