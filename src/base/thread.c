#include "base/thread.h"

#include <sched.h>
#include <signal.h>

#include "base/mem.h"

/* A gateway has a thread for each space, and a limit on memory counts a whole stack. */
#define STACK OMQ_MIB

size_t omq_thread_cores(void) {
    cpu_set_t set;
    return sched_getaffinity(0, sizeof set, &set) == 0 ? (size_t)CPU_COUNT(&set) : 1;
}

enum omq_err omq_thread_start(pthread_t *thread, void *(*run)(void *), void *arg,
                              struct omq_diag *diag) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, &attributes, run, arg);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "raise the limit on processes or on memory",
                        "cannot start a thread: %s", strerror(error));
    return OMQ_OK;
}
