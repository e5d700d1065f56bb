/* control.h - one authenticated connection to Tor's control port. */
#pragma once

#include "net/endpoint.h"
#include "net/tor/reply.h"

struct event_base;

/* Only `closed` may free the connection, and it must. */
struct omq_control_handler {
    void *ctx;
    void (*ready)(void *ctx);
    void (*event)(void *ctx, const char *text);
    void (*closed)(void *ctx, const struct omq_diag *why);
};

/* With a password, uses that. Otherwise uses SAFECOOKIE, with the file `cookie` or else the one
 * that tor names; never plain COOKIE, which would hand that file to whoever listens. Both strings
 * are borrowed for the life of the connection. */
struct omq_control_login {
    const char *password;
    const char *cookie;
};

struct omq_control;

struct omq_control *omq_control_new(struct event_base *base, const struct omq_endpoint *endpoint,
                                    struct omq_control_login login,
                                    const struct omq_control_handler *handler);
void omq_control_free(struct omq_control *c); /* accepts NULL */

typedef void omq_control_fn(void *ctx, unsigned code, const char *text);

/* Sends one line. `answered` may be NULL, and is not called if the connection closes first. */
void omq_control_send(struct omq_control *c, omq_control_fn *answered, void *ctx,
                      const char *format, ...) OMQ_PRINTF(4, 5);
/* Drops the callbacks that are waiting with this `ctx`. */
void omq_control_forget(struct omq_control *c, const void *ctx);
