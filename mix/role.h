/* role.h - what the daemon asks of a running mix, matcher or directory. */
#pragma once

#include <jansson.h>

#include "mix/site.h"

/* Borrowed for the life of the role. A reload replaces `config`. */
struct omq_role_context {
    const struct omq_site *site;
    const struct omq_server_config *config;
    struct omq_transport *transport;
    /* Ends the daemon with an error, once the running callback has returned. */
    void (*fail)(void *ctx, const struct omq_diag *diag);
    void *ctx;
};

struct omq_role_ops {
    /* Takes over the listening socket. *self is set even on failure, and is then only freed. */
    enum omq_err (*start)(void **self, const struct omq_role_context *context, int fd,
                          struct omq_diag *diag);
    /* Applies a new config. Only a directory, which is a host's first node, may refuse one. */
    enum omq_err (*reload)(void *self, struct omq_diag *diag);
    /* True if an event can pass this node; otherwise says why not. */
    bool (*ready)(void *self, struct omq_diag *why);
    /* Adds the role's fields to a status object. */
    void (*describe)(void *self, json_t *status);
    /* Stops taking new work. Called again and again, until it returns true: nothing is left.
     * NULL for a role that has nothing to finish. */
    bool (*drain)(void *self);
    void (*free)(void *self);
};

extern const struct omq_role_ops omq_mix_role, omq_matcher_role, omq_directory_role;
