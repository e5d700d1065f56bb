/* endpoint.h - socket addresses as people write them. Nothing here ever asks DNS. */
#pragma once

#include <sys/socket.h>

#include "base/mem.h"

/* A host that need not be numeric, such as an onion. An IPv6 host has no brackets. */
struct omq_host_port {
    char host[256];
    uint16_t port;
};

struct omq_endpoint {
    struct sockaddr_storage address;
    socklen_t len;
};

/* Returned by value, for use inside a printf call. */
struct omq_endpoint_text {
    char text[128];
};

/* Reads "HOST:PORT" or "[IPV6]:PORT", and puts the host in lower case. */
OMQ_MUST_USE enum omq_err omq_host_port_parse(struct omq_host_port *out, const char *text,
                                              struct omq_diag *diag);

/* Reads "IPV4:PORT", "[IPV6]:PORT", "localhost:PORT", a bare "PORT" (both mean 127.0.0.1) or
 * "unix:PATH". Gives OMQ_ERR_CONFIG for anything else, host names included. */
OMQ_MUST_USE enum omq_err omq_endpoint_parse(struct omq_endpoint *out, const char *text,
                                             struct omq_diag *diag);
/* The address that a socket is bound to, which shows the port that port 0 chose. */
struct omq_endpoint omq_endpoint_of_socket(int fd);
/* Text that omq_endpoint_parse reads back. */
struct omq_endpoint_text omq_endpoint_text(const struct omq_endpoint *endpoint);
/* All of 127/8, ::1, and unix sockets. */
bool omq_endpoint_is_loopback(const struct omq_endpoint *endpoint);
