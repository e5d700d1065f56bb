#include "base/bell.h"

#include <errno.h>
#include <event2/event.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mem.h"

struct omq_bell {
    int fd;
    struct event *readable;
    void (*rung)(void *ctx);
    void *ctx;
};

static void on_readable(evutil_socket_t fd, short what, void *ctx) {
    struct omq_bell *bell = ctx;
    eventfd_t rings;
    (void)what;
    if (eventfd_read(fd, &rings) == 0)
        bell->rung(bell->ctx);
}

enum omq_err omq_bell_new(struct omq_bell **out, struct event_base *base, void (*rung)(void *ctx),
                          void *ctx, struct omq_diag *diag) {
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "raise the limit on open files",
                        "cannot make an eventfd: %s", strerror(errno));
    struct omq_bell *bell = omq_alloc(1, sizeof *bell);
    *bell = (struct omq_bell){fd, event_new(base, fd, EV_READ | EV_PERSIST, on_readable, bell),
                              rung, ctx};
    OMQ_ASSERT(bell->readable && event_add(bell->readable, NULL) == 0);
    *out = bell;
    return OMQ_OK;
}

void omq_bell_ring(struct omq_bell *bell) {
    eventfd_write(bell->fd, 1);
}

void omq_bell_free(struct omq_bell *bell) {
    if (!bell)
        return;
    event_free(bell->readable);
    close(bell->fd);
    free(bell);
}
