#include "proxy/commands/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/time.h>
#include <unistd.h>

#include "base/file.h"
#include "proxy/gateway/status.h"

#define ANSWER_SECONDS 60

static enum omq_err invoke(omq_command_fn *body, const struct omq_cli_args *args, bool on_space,
                           struct omq_diag *diag) {
    struct omq_invocation in = {.args = args, .exclusion = -1};
    struct omq_config_list *settings = &in.settings;
    for (const char *setting; (setting = omq_cli_value_at(args, "set", settings->len));) {
        settings->items = omq_realloc(settings->items, settings->len + 1, sizeof setting);
        settings->items[settings->len++] = (char *)setting;
    }
    enum omq_err err = omq_home_open(&in.home, omq_cli_value(args, "dir"), diag);
    if (!err && on_space)
        err = omq_alias_read(&in.alias, omq_cli_operand(args, 0), diag);
    if (!err)
        err = body(&in, diag);
    if (in.exclusion >= 0)
        close(in.exclusion);
    omq_home_close(&in.home);
    free(settings->items);
    return err;
}

enum omq_err omq_invoke(omq_command_fn *body, const struct omq_cli_args *args,
                        struct omq_diag *diag) {
    return invoke(body, args, false, diag);
}

enum omq_err omq_invoke_on_space(omq_command_fn *body, const struct omq_cli_args *args,
                                 struct omq_diag *diag) {
    return invoke(body, args, true, diag);
}

static enum omq_err not_running(const struct omq_home *home, struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "start one with: onionmq gateway",
                    "no gateway is running in %s", home->dir);
}

static enum omq_err dial(struct omq_home *home, int fd, struct omq_diag *diag) {
    const struct timeval patience = {.tv_sec = ANSWER_SECONDS};
    struct omq_endpoint endpoint;
    enum omq_err err = omq_home_socket(home, &endpoint, diag);
    if (err)
        return err == OMQ_ERR_NOT_FOUND ? not_running(home, diag) : err;
    if (setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0 &&
        connect(fd, (const struct sockaddr *)&endpoint.address, endpoint.len) == 0)
        return OMQ_OK;
    if (errno == ENOENT || errno == ECONNREFUSED)
        return not_running(home, diag);
    return OMQ_FAIL(diag, OMQ_ERR_IO, "check --dir, and run this as the gateway's user",
                    "cannot reach the gateway in %s: %s", home->dir, strerror(errno));
}

/* Nothing follows the answer until the caller has spoken again, so this cannot read too far. */
static enum omq_err exchange(const struct omq_home *home, int fd, const char *request,
                             json_t **answer, struct omq_diag *diag) {
    struct omq_buf line = {0};
    omq_buf_printf(&line, "%s\n", request);
    ssize_t n = send(fd, line.data, line.len, MSG_NOSIGNAL);
    for (line.len = 0; n > 0 && (line.len == 0 || line.data[line.len - 1] != '\n');) {
        uint8_t chunk[4096];
        n = recv(fd, chunk, sizeof chunk, 0);
        omq_buf_put(&line, chunk, n > 0 ? (size_t)n : 0);
    }
    bool silent = n < 0 && errno == EAGAIN;
    *answer = json_loads(omq_buf_text(&line), 0, NULL);
    omq_buf_free(&line);
    if (silent)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "see its log, and restart it",
                        "the gateway has not answered for %d s", ANSWER_SECONDS);
    if (!*answer)
        return not_running(home, diag);
    return omq_status_read_problem(json_object_get(*answer, "error"), diag) ? OMQ_ERR_DENIED
                                                                            : OMQ_OK;
}

enum omq_err omq_command_ask(struct omq_invocation *in, const char *request, json_t **answer,
                             int *fd, struct omq_diag *diag) {
    json_t *got = NULL;
    int connection = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "check the limit on open files",
                        "cannot make a socket: %s", strerror(errno));
    enum omq_err err = dial(&in->home, connection, diag);
    if (!err)
        err = exchange(&in->home, connection, request, &got, diag);
    if (!err && answer)
        *answer = got;
    else
        json_decref(got);
    if (!err && fd)
        *fd = connection;
    else
        close(connection);
    return err;
}

enum omq_err omq_command_apply(struct omq_invocation *in, struct omq_diag *diag) {
    struct omq_diag why;
    enum omq_err err = omq_command_ask(in, "reload", NULL, NULL, &why);
    if (!err || err == OMQ_ERR_NOT_FOUND)
        return OMQ_OK;
    return OMQ_FAIL(diag, err, why.hint, "the change is saved, but the gateway reports: %s",
                    why.cause);
}

enum omq_err omq_command_exclude_others(struct omq_invocation *in, struct omq_diag *diag) {
    enum omq_err err = omq_file_make_dir(in->home.dir, diag);
    if (err || in->exclusion >= 0)
        return err;
    in->exclusion = open(in->home.dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (in->exclusion < 0 || flock(in->exclusion, LOCK_EX) != 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "check --dir, and run this as the gateway's user",
                        "cannot lock %s: %s", in->home.dir, strerror(errno));
    return OMQ_OK;
}

enum omq_err omq_command_check_vacant(struct omq_invocation *in, struct omq_diag *diag) {
    struct omq_aliases joined;
    enum omq_err err = omq_spaces_list(&in->home, &joined, diag);
    if (!err && omq_aliases_hold(&joined, in->alias.text))
        err = OMQ_FAIL(diag, OMQ_ERR_EXISTS,
                       "choose another name, or first run: onionmq space remove NAME",
                       "a space named %s is already joined", in->alias.text);
    if (!err && joined.len >= OMQ_MAX_SPACES)
        err = OMQ_FAIL(diag, OMQ_ERR_LIMIT, "remove one with: onionmq space remove NAME",
                       "%d spaces are already joined", OMQ_MAX_SPACES);
    free(joined.items);
    return err;
}

enum omq_err omq_command_add_space(struct omq_invocation *in, const struct omq_space *space,
                                   struct omq_diag *diag) {
    enum omq_err err = omq_command_exclude_others(in, diag);
    if (!err)
        err = omq_command_check_vacant(in, diag);
    if (!err)
        err = omq_spaces_save(&in->home, in->alias.text, space, diag);
    if (!err)
        err = omq_command_start_book(in, space, diag);
    if (!err)
        err = omq_command_apply(in, diag);
    if (err)
        return err;
    bool running = omq_command_ask(in, "status", NULL, NULL, NULL) == OMQ_OK;
    omq_command_say("Joined. Apps reach the space as %s" OMQ_HOST_SUFFIX "%s", in->alias.text,
                    running ? "" : ", once you run: onionmq gateway");
    return OMQ_OK;
}

void omq_command_say(const char *format, ...) {
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
}
