/* session.h - stays connected to one tor, configured or launched, and follows its state.
 * Given only a SOCKS port, it knows no more than whether a tor answers there. */
#pragma once

#include "net/tor/control.h"
#include "net/transport.h"

struct omq_tor_handler {
    void *ctx;
    void (*changed)(void *ctx, bool up);
    /* A control connection began or ended. Either way, tor has forgotten our onions. */
    void (*control)(void *ctx);
    /* An HS_DESC event. */
    void (*descriptor)(void *ctx, const char *text);
};

struct omq_tor;

OMQ_MUST_USE enum omq_err omq_tor_new(struct omq_tor **out, struct event_base *base,
                                      const struct omq_transport_config *config, const char *dir,
                                      const struct omq_tor_handler *handler, struct omq_diag *diag);
void omq_tor_free(struct omq_tor *tor); /* accepts NULL */

/* NULL while tor can build circuits. */
const struct omq_diag *omq_tor_problem(const struct omq_tor *tor);
/* NULL unless logged in. */
struct omq_control *omq_tor_control(const struct omq_tor *tor);
bool omq_tor_is_socks_only(const struct omq_tor *tor);
/* Call before each stream to `host`: gives the SOCKS port, or false and the reason. It is false
 * until tor has bootstrapped, but may be true despite a problem: an idle tor that lost its circuits
 * builds no more until it is asked for a stream. */
bool omq_tor_prepare(struct omq_tor *tor, const char *host, struct omq_endpoint *socks,
                     struct omq_diag *why);
/* Gives tor the X25519 secret for an onion, now and whenever it has forgotten it. */
void omq_tor_authorize(struct omq_tor *tor, struct omq_bytes onion_id,
                       const uint8_t secret[static 32]);
