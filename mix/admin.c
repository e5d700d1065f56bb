#include "mix/admin.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "net/listener.h"

#define SOCKET_NAME "admin.sock"

static const struct timeval patience = {.tv_sec = 30};

struct omq_admin {
    struct event_base *base;
    struct omq_listener *listener;
    int dir_fd;
    omq_admin_fn *answer;
    void *ctx;
};

/* A socket's path holds about 100 bytes, so it is reached through the open directory. */
static enum omq_err locate(struct omq_endpoint *out, int *dir_fd, const char *dir,
                           struct omq_diag *diag) {
    *dir_fd = open(dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (*dir_fd < 0)
        return OMQ_FAIL(diag, errno == ENOENT ? OMQ_ERR_NOT_FOUND : OMQ_ERR_IO,
                        "name the node's directory with --dir", "cannot open %s: %s", dir,
                        strerror(errno));
    char *path = omq_format("unix:/proc/self/fd/%d/" SOCKET_NAME, *dir_fd);
    enum omq_err err = omq_endpoint_parse(out, path, diag);
    free(path);
    return err;
}

/* A reply is a few kilobytes, which an empty socket buffer takes whole. */
static void on_request(evutil_socket_t fd, short what, void *ctx) {
    struct omq_admin *admin = ctx;
    char request = 0;
    if (what & EV_READ && read(fd, &request, 1) == 1 &&
        (request == OMQ_ADMIN_STATUS || request == OMQ_ADMIN_RELOAD)) {
        json_t *reply = admin->answer(admin->ctx, (enum omq_admin_request)request);
        char *text = json_dumps(reply, JSON_COMPACT);
        OMQ_ASSERT(text);
        send(fd, text, strlen(text), MSG_NOSIGNAL);
        free(text);
        json_decref(reply);
    }
    close(fd);
}

static void on_accept(void *ctx, int fd) {
    struct omq_admin *admin = ctx;
    if (event_base_once(admin->base, fd, EV_READ, on_request, admin, &patience) != 0)
        close(fd);
}

enum omq_err omq_admin_new(struct omq_admin **out, struct event_base *base, const char *dir,
                           omq_admin_fn *answer, void *ctx, struct omq_diag *diag) {
    struct omq_admin *admin = omq_alloc(1, sizeof *admin);
    struct omq_endpoint endpoint;
    int fd = -1;
    *admin = (struct omq_admin){.base = base, .answer = answer, .ctx = ctx};
    enum omq_err err = locate(&endpoint, &admin->dir_fd, dir, diag);
    if (err == OMQ_OK)
        err = omq_listen(&fd, &endpoint, "--dir", diag);
    if (err != OMQ_OK) {
        omq_admin_free(admin);
        return err;
    }
    admin->listener = omq_listener_new(base, fd, on_accept, admin);
    *out = admin;
    return OMQ_OK;
}

void omq_admin_free(struct omq_admin *admin) {
    if (!admin)
        return;
    if (admin->listener)
        unlinkat(admin->dir_fd, SOCKET_NAME, 0);
    omq_listener_free(admin->listener);
    if (admin->dir_fd >= 0)
        close(admin->dir_fd);
    free(admin);
}

static enum omq_err converse(json_t **reply, int fd, const struct omq_endpoint *endpoint,
                             const char *dir, char request, struct omq_diag *diag) {
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (connect(fd, (const struct sockaddr *)&endpoint->address, endpoint->len) != 0) {
        if (errno == ENOENT || errno == ECONNREFUSED)
            return OMQ_FAIL(diag, OMQ_ERR_NOT_FOUND, "start it with `onionmqd run`, or check --dir",
                            "onionmqd is not running on %s", dir);
        return OMQ_FAIL(diag, OMQ_ERR_IO, "run this as the user that runs onionmqd",
                        "cannot reach the onionmqd of %s: %s", dir, strerror(errno));
    }
    *reply = send(fd, &request, 1, MSG_NOSIGNAL) == 1 ? json_loadfd(fd, 0, NULL) : NULL;
    if (!*reply)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "see its log", "the onionmqd of %s did not answer", dir);
    return OMQ_OK;
}

enum omq_err omq_admin_ask(json_t **reply, const char *dir, enum omq_admin_request request,
                           struct omq_diag *diag) {
    struct omq_endpoint endpoint;
    int dir_fd = -1;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "", "cannot make a socket: %s", strerror(errno));
    enum omq_err err = locate(&endpoint, &dir_fd, dir, diag);
    if (err == OMQ_OK)
        err = converse(reply, fd, &endpoint, dir, (char)request, diag);
    if (dir_fd >= 0)
        close(dir_fd);
    close(fd);
    return err;
}
