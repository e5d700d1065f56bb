/* service.h - a socket that others reach through the transport: an onion service, or a TCP port.
 * An onion service is added again whenever tor restarts. */
#pragma once

#include "net/onion.h"
#include "net/transport.h"

struct omq_service_config {
    /* The onion service's key, OMQ_ONION_SEED_LEN bytes that the caller stores. Unused under TCP.
     */
    const uint8_t *seed;
    /* Where to listen; NULL is a free loopback port. Under Tor it must be on loopback. */
    const char *listen;
    const char *setting; /* the config key of `listen`, for errors */
    /* Asks clients for proof of work while the service is flooded, if this tor can. */
    bool proof_of_work;
    /* Or NULL. Only clients given these 32 bytes (omq_service_authorize) can reach the onion. */
    const uint8_t *access_key;
    /* Optional: called each time omq_service_problem becomes NULL. */
    void (*ready)(void *ctx);
    void *ctx;
};

struct omq_service;

/* *fd is the listening socket, which the caller owns: give it to omq_listener_new,
 * omq_link_listener_new or an HTTP server. Free the service before closing it. */
OMQ_MUST_USE enum omq_err omq_service_new(struct omq_service **out, int *fd,
                                          struct omq_transport *t,
                                          const struct omq_service_config *config,
                                          struct omq_diag *diag);
void omq_service_free(struct omq_service *s); /* accepts NULL */

/* The HOST:PORT that others dial, known at once. */
const char *omq_service_address(const struct omq_service *s);
/* Why others cannot reach it yet, or NULL once they can. */
const struct omq_diag *omq_service_problem(const struct omq_service *s);

/* Lets this transport reach the service at `address` that has this access key, from now on and
 * across restarts of tor. Does nothing under TCP. */
void omq_service_authorize(struct omq_transport *t, const char *address,
                           const uint8_t access_key[static 32]);
