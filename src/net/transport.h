/* transport.h - how a program reaches others: through Tor, or over plain TCP if that was chosen.
 *
 * Under Tor there is no DNS and no direct connection: while Tor is down, dialling fails. The
 * transport reconnects to its tor, or launches it again, for as long as it lives.
 * No callback in src/net is ever called from inside the function that registered it. */
#pragma once

#include "base/config.h"
#include "base/time.h"

struct event_base;

enum omq_transport_kind { OMQ_TRANSPORT_TOR, OMQ_TRANSPORT_TCP };

/* The [tor] section. */
struct omq_transport_config {
    enum omq_transport_kind kind;
    omq_time link_delay, link_jitter;
    char *control; /* with neither this nor `socks`, a tor of our own is launched */
    char *socks;
    char *cookie;
    char *password;
    char *torrc; /* NULL means $ONIONMQ_TORRC, if that is set */
    char *program;
};
extern const struct omq_config_key omq_transport_keys[];

/* Checks the section without starting anything. */
OMQ_MUST_USE enum omq_err omq_transport_check(const struct omq_transport_config *config,
                                              struct omq_diag *diag);

/* Points the config at the tor that another process has launched in `dir`, to share it. False if
 * that tor has no control port open. A config with `socks` is shared as it is. */
bool omq_transport_share(struct omq_transport_config *config, const char *dir);

struct omq_transport;

/* Copies the config. A launched tor keeps its state and log in `dir`/tor. Only a bad config fails
 * here: a missing or stopped tor is a problem that omq_transport_problem reports, and that the
 * transport logs. */
OMQ_MUST_USE enum omq_err omq_transport_new(struct omq_transport **out, struct event_base *base,
                                            const struct omq_transport_config *config,
                                            const char *dir, struct omq_diag *diag);
/* Ends a launched tor. Free everything that uses the transport first. Accepts NULL. */
void omq_transport_free(struct omq_transport *t);

struct event_base *omq_transport_base(const struct omq_transport *t);
enum omq_transport_kind omq_transport_kind(const struct omq_transport *t);
/* "tor" or "tcp". */
const char *omq_transport_name(const struct omq_transport *t);
/* Why nothing can be sent, or NULL while the transport is up. TCP is always up. */
const struct omq_diag *omq_transport_problem(const struct omq_transport *t);

/* Calls `changed` each time the transport goes up or down. */
struct omq_watch;
struct omq_watch *omq_transport_watch(struct omq_transport *t, void (*changed)(void *ctx, bool up),
                                      void *ctx);
void omq_watch_free(struct omq_watch *w); /* accepts NULL */
