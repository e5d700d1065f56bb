#include "base/wakeup.h"

#include <errno.h>
#include <event2/event.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/mem.h"

struct omq_wakeup {
    int fd;
    struct event *readable;
    void (*woken)(void *ctx);
    void *ctx;
};

static void on_readable(evutil_socket_t fd, short what, void *ctx) {
    struct omq_wakeup *wakeup = ctx;
    eventfd_t signals;
    (void)what;
    if (eventfd_read(fd, &signals) == 0)
        wakeup->woken(wakeup->ctx);
}

enum omq_err omq_wakeup_new(struct omq_wakeup **out, struct event_base *base,
                            void (*woken)(void *ctx), void *ctx, struct omq_diag *diag) {
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "raise the limit on open files",
                        "cannot make an eventfd: %s", strerror(errno));
    struct omq_wakeup *wakeup = omq_alloc(1, sizeof *wakeup);
    *wakeup = (struct omq_wakeup){
        fd, event_new(base, fd, EV_READ | EV_PERSIST, on_readable, wakeup), woken, ctx};
    OMQ_ASSERT(wakeup->readable && event_add(wakeup->readable, NULL) == 0);
    *out = wakeup;
    return OMQ_OK;
}

void omq_wakeup_signal(struct omq_wakeup *wakeup) {
    eventfd_write(wakeup->fd, 1);
}

void omq_wakeup_free(struct omq_wakeup *wakeup) {
    if (!wakeup)
        return;
    event_free(wakeup->readable);
    close(wakeup->fd);
    free(wakeup);
}
