/* launcher.h - runs a tor of our own, and runs it again whenever it ends.
 *
 * Tor is the child of a small shell loop, started once. So a daemon that has given up the right to
 * start programs can still have its tor back, and tor does not inherit the daemon's sandbox. */
#pragma once

#include "net/endpoint.h"

struct event_base;

struct omq_launcher_config {
    const char *program;
    const char *torrc; /* or NULL */
    const char *dir;   /* `dir`/tor is tor's data directory, and also gets its `log` and `pid` */
    void (*ended)(void *ctx, const struct omq_diag *why);
    void *ctx;
};

struct omq_launcher;

OMQ_MUST_USE enum omq_err omq_launcher_new(struct omq_launcher **out, struct event_base *base,
                                           const struct omq_launcher_config *config,
                                           struct omq_diag *diag);
/* Ends tor, and waits briefly for it to let go of its directory. Accepts NULL. */
void omq_launcher_free(struct omq_launcher *l);

/* False until the running tor has opened its control port. */
bool omq_launcher_control(const struct omq_launcher *l, struct omq_endpoint *out);
/* The same, for a tor that another process launched with this `dir`. */
bool omq_launcher_find(const char *dir, struct omq_endpoint *out);
const char *omq_launcher_cookie(const struct omq_launcher *l);
