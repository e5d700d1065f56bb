#include "net/tor/modules.h"

#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "net/tor/spawn.h"

struct omq_modules_check {
    char *program;
    pid_t child; /* or 0, once it has ended */
    struct event *output;
    char text[1024];
    size_t len;
};

static void end_child(struct omq_modules_check *c) {
    if (!c->child)
        return;
    int fd = event_get_fd(c->output);
    event_free(c->output);
    close(fd);
    kill(-c->child, SIGKILL);
    waitpid(c->child, NULL, 0);
    c->child = 0;
}

/* Every tor lists "relay". One from before 0.4.8 does not list "pow" at all. */
static void on_output(int fd, short what, void *ctx) {
    struct omq_modules_check *c = ctx;
    (void)what;
    ssize_t got = read(fd, c->text + c->len, sizeof c->text - 1 - c->len);
    if (got > 0) {
        c->len += (size_t)got;
        return;
    }
    end_child(c);
    if (strstr(c->text, "relay: ") && !strstr(c->text, "pow: yes"))
        omq_log(OMQ_LOG_WARN,
                "the program '%s' lacks the pow module, so during a flood it can neither ask for "
                "proof of work nor give it; install a tor that was built with --enable-gpl",
                c->program);
}

struct omq_modules_check *omq_modules_check_new(struct event_base *base, const char *program) {
    int ends[2];
    pid_t child = 0;
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    int error = omq_spawn(&child, (const char *const[]){program, "--list-modules", NULL}, ends[1]);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return NULL;
    }
    struct omq_modules_check *c = omq_alloc(1, sizeof *c);
    c->program = omq_strdup(program);
    c->child = child;
    c->output = event_new(base, ends[0], EV_READ | EV_PERSIST, on_output, c);
    OMQ_ASSERT(c->output);
    event_add(c->output, NULL);
    return c;
}

void omq_modules_check_free(struct omq_modules_check *c) {
    if (!c)
        return;
    end_child(c);
    free(c->program);
    free(c);
}
