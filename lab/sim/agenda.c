#include "lab/sim/agenda.h"

#include <stdlib.h>
#include <string.h>

#include "base/mem.h"

struct task {
    void (*run)(void *ctx, void *data);
    void *ctx;
    max_align_t data[];
};

void *omq_agenda_add(struct omq_agenda *agenda, omq_time when, void (*run)(void *ctx, void *data),
                     void *ctx, const void *data, size_t len) {
    struct task *task = omq_realloc(NULL, 1, sizeof *task + len);
    task->run = run;
    task->ctx = ctx;
    if (data)
        memcpy(task->data, data, len);
    omq_heap_push(&agenda->tasks, OMQ_MAX(when, agenda->now), agenda->serial++, task);
    return task->data;
}

void omq_agenda_run(struct omq_agenda *agenda, omq_time until) {
    for (;;) {
        omq_time when = omq_heap_next(&agenda->tasks);
        struct task *task = omq_heap_pop(&agenda->tasks, until);
        if (!task)
            break;
        agenda->now = when;
        task->run(task->ctx, task->data);
        free(task);
    }
    agenda->now = OMQ_MAX(agenda->now, until);
}

void omq_agenda_free(struct omq_agenda *agenda) {
    for (size_t i = 0; i < agenda->tasks.len; i++)
        free(agenda->tasks.items[i].value);
    omq_heap_free(&agenda->tasks);
}
