/* app_listener.h - a listener for apps, which follows one config key from reload to reload.
 * It never listens beyond loopback without passwords. A unix socket is open to other users only
 * while gateway.users lists some. */
#pragma once

#include "net/listener.h"
#include "proxy/gateway/admission.h"

/* The key that sets a listener's address, for messages. */
struct omq_app_listener_name {
    char text[96];
};
/* A key of the space with this alias, or of [gateway] if that is NULL. */
struct omq_app_listener_name omq_app_listener_name(const char *alias, const char *key);

/* Set the first six members and zero the rest. */
struct omq_app_listener {
    struct event_base *base;
    const struct omq_passwords *passwords;
    struct omq_app_admission *admission;
    struct omq_app_listener_name name;
    void (*accepted)(void *ctx, int fd, bool trusted); /* `trusted` needs no password */
    void *ctx;

    struct omq_listener *listener;
    struct omq_endpoint_text wanted, bound;
    bool shared; /* its file is open to other users */
};

/* Checks an address, which may be NULL, without listening on it. */
OMQ_MUST_USE enum omq_err omq_app_listener_check(const char *address, const char *name,
                                                 const struct omq_passwords *passwords,
                                                 struct omq_diag *diag);
/* Listens on this address from now on, or nowhere if it is NULL or not allowed. If it cannot
 * be bound, the listener stays where it was, as long as that is still allowed. */
OMQ_MUST_USE enum omq_err omq_app_listener_move(struct omq_app_listener *listener,
                                                const char *address, struct omq_diag *diag);
void omq_app_listener_close(struct omq_app_listener *listener);
/* Where it listens, with the port that port 0 chose; or NULL. */
const char *omq_app_listener_address(const struct omq_app_listener *listener);
