#include "net/tor/launcher.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "net/timer.h"
#include "net/tor/reply.h"
#include "net/tor/spawn.h"

#define DATA_DIR "tor"
#define PORT_FILE DATA_DIR "/control_port"
#define FIRST_WAIT (500 * OMQ_MS)
#define LONGEST_WAIT (30 * OMQ_SECOND)
#define EXIT_WAIT (3 * OMQ_SECOND)
#define NOT_EXECUTABLE 126
#define NOT_FOUND 127

/* Runs its arguments once for each line read, with output to the file $0, and reports each exit
 * status. The trap makes it outlast tor when both are told to end. */
static const char supervisor_script[] =
    "trap exit TERM; umask 077; while read -r _; do \"$@\" </dev/null >\"$0\" 2>&1; echo $?; done";

struct omq_launcher {
    char *program;
    struct omq_file_path data, log, port_file, cookie;
    pid_t supervisor;
    int channel;
    struct event *reports;
    struct omq_timer *timer;
    bool running;
    omq_time started;
    unsigned failures;
    void (*ended)(void *ctx, const struct omq_diag *why);
    void *ctx;
};

static void launch(void *ctx) {
    struct omq_launcher *l = ctx;
    unlink(l->port_file.text);
    l->started = omq_clock_monotonic();
    l->running = send(l->channel, "\n", 1, MSG_NOSIGNAL) == 1;
}

/* Tor explains a failure in its last warning; the error after it only points back there. */
static void word_exit(const struct omq_launcher *l, long status, struct omq_diag *why) {
    if (status == NOT_FOUND || status == NOT_EXECUTABLE) {
        omq_diag_cause(why, "cannot run the program '%s'", l->program);
        omq_diag_hint(why, "install tor (apt install tor), or set tor.program or tor.control");
        return;
    }
    struct omq_buf log = {0};
    const char *warning = "";
    if (status == 1 && omq_file_read(l->log.text, OMQ_MIB, &log, NULL) == OMQ_OK)
        for (const char *at = omq_buf_text(&log); (at = strstr(at, "[warn] ")); at = warning)
            warning = at + strlen("[warn] ");
    omq_diag_cause(why, "tor ended with status %ld%s%.*s", status, *warning ? ": " : "",
                   (int)strcspn(warning, "\n"), warning);
    omq_diag_hint(why, "it will be started again; its log is %s", l->log.text);
    omq_buf_free(&log);
}

static void on_report(int fd, short what, void *ctx) {
    struct omq_launcher *l = ctx;
    struct omq_diag why;
    char status[16] = "";
    (void)what;
    ssize_t got = recv(fd, status, sizeof status - 1, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    l->running = false;
    if (got > 0) {
        word_exit(l, strtol(status, NULL, 10), &why);
        if (omq_clock_monotonic() - l->started > LONGEST_WAIT)
            l->failures = 0;
        omq_timer_after(l->timer, omq_backoff(l->failures++, FIRST_WAIT, LONGEST_WAIT));
    } else {
        event_del(l->reports);
        omq_diag_cause(&why, "the process that launches tor was ended");
        omq_diag_hint(&why, "restart this program");
    }
    l->ended(l->ctx, &why);
}

/* Options on the command line win over the user's torrc. */
static int start_supervisor(struct omq_launcher *l, const struct omq_launcher_config *config) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) != 0)
        return errno;
    struct omq_file_path pid_file = omq_file_path(l->data.text, "pid");
    char *owner = omq_format("%ld", (long)getpid());
    /* clang-format off */
    const char *const argv[] = {
        "/bin/sh", "-c", supervisor_script, l->log.text, l->program,
        "-f", config->torrc ? config->torrc : "/dev/null",
        "--defaults-torrc", "/dev/null",
        "--DataDirectory", l->data.text,
        "--PidFile", pid_file.text,
        "--RunAsDaemon", "0",
        "--Log", "notice stdout",
        "--SocksPort", "auto ExtendedErrors",
        "--ControlPort", "auto",
        "--ControlPortWriteToFile", l->port_file.text,
        "--CookieAuthentication", "1",
        "--CookieAuthFile", l->cookie.text,
        "--__OwningControllerProcess", owner,
        NULL,
    };
    /* clang-format on */
    int error = omq_spawn(&l->supervisor, argv, pair[1]);
    close(pair[1]);
    l->channel = pair[0];
    free(owner);
    return error;
}

enum omq_err omq_launcher_new(struct omq_launcher **out, struct event_base *base,
                              const struct omq_launcher_config *config, struct omq_diag *diag) {
    struct omq_file_path data = omq_file_path(config->dir, DATA_DIR);
    enum omq_err err = omq_file_make_dir(data.text, diag);
    if (err != OMQ_OK)
        return err;

    struct omq_launcher *l = omq_alloc(1, sizeof *l);
    *l = (struct omq_launcher){
        .program = omq_strdup(config->program),
        .data = data,
        .log = omq_file_path(data.text, "log"),
        .port_file = omq_file_path(config->dir, PORT_FILE),
        .cookie = omq_file_path(data.text, "control_auth_cookie"),
        .channel = -1,
        .timer = omq_timer_new(base, launch, l),
        .ended = config->ended,
        .ctx = config->ctx,
    };
    int error = start_supervisor(l, config);
    if (error) {
        l->supervisor = 0;
        omq_launcher_free(l);
        return OMQ_FAIL(diag, OMQ_ERR_IO, "run a tor yourself, and set tor.control",
                        "cannot launch tor: %s", strerror(error));
    }
    l->reports = event_new(base, l->channel, EV_READ | EV_PERSIST, on_report, l);
    OMQ_ASSERT(l->reports);
    event_add(l->reports, NULL);
    launch(l);
    *out = l;
    return OMQ_OK;
}

/* The signal is repeated, since one that arrives just before tor starts would miss it. */
static void end_supervisor(pid_t supervisor) {
    omq_time give_up = omq_clock_monotonic() + EXIT_WAIT;
    do {
        kill(-supervisor, omq_clock_monotonic() < give_up ? SIGTERM : SIGKILL);
        usleep(10000);
    } while (waitpid(supervisor, NULL, WNOHANG) == 0);
}

void omq_launcher_free(struct omq_launcher *l) {
    if (!l)
        return;
    if (l->reports)
        event_free(l->reports);
    if (l->channel >= 0)
        close(l->channel);
    if (l->supervisor > 0)
        end_supervisor(l->supervisor);
    omq_timer_free(l->timer);
    free(l->program);
    free(l);
}

static bool read_port_file(const char *path, struct omq_endpoint *out) {
    struct omq_buf file = {0};
    char *port = NULL;
    /* Tor writes its port before its cookie, but answers nobody until it has written both. */
    if (omq_file_read(path, OMQ_KIB, &file, NULL) == OMQ_OK)
        port = omq_tor_field(omq_buf_text(&file), "PORT");
    bool found = port && omq_endpoint_parse(out, port, NULL) == OMQ_OK;
    free(port);
    omq_buf_free(&file);
    return found;
}

bool omq_launcher_control(const struct omq_launcher *l, struct omq_endpoint *out) {
    return l->running && read_port_file(l->port_file.text, out);
}

bool omq_launcher_find(const char *dir, struct omq_endpoint *out) {
    return read_port_file(omq_file_path(dir, PORT_FILE).text, out);
}

const char *omq_launcher_cookie(const struct omq_launcher *l) {
    return l->cookie.text;
}
