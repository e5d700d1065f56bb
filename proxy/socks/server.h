/* server.h - takes connections through the SOCKS5 handshake, and hands them on by protocol. */
#pragma once

#include "base/time.h"
#include "proxy/passwords/passwords.h"

#define OMQ_SOCKS_MAX_PENDING 1024 /* connections not yet handed on; the oldest makes way */
#define OMQ_SOCKS_TIMEOUT (30 * OMQ_SECOND)

struct event_base;

/* A connection from which nothing has been read but the handshake. */
struct omq_arrival {
    int fd;       /* the receiver's to close */
    char *host;   /* NULL if it spoke HTTP to the SOCKS port itself */
    bool is_mqtt; /* or else HTTP */
    bool trusted; /* it needs no further password */
};

struct omq_socks_config {
    struct event_base *base;
    struct omq_passwords *passwords;
    void *ctx;
    /* Whether this host is served; if not, `why` says so for the log. */
    bool (*serves)(void *ctx, const char *host, bool trusted, struct omq_diag *why);
    void (*arrived)(void *ctx, const struct omq_arrival *arrival);
};

struct omq_socks_server;

struct omq_socks_server *omq_socks_server_new(const struct omq_socks_config *config);
void omq_socks_server_free(struct omq_socks_server *server); /* closes the pending; accepts NULL */
/* Takes over a connected socket. One that is not `trusted` needs a password, here or in the
 * protocol inside, so it is refused at its greeting while none is set. */
void omq_socks_server_accept(struct omq_socks_server *server, int fd, bool trusted);
