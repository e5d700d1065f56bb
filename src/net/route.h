/* route.h - the side of the transport that only src/net's own modules use. */
#pragma once

#include "base/text.h"
#include "net/delay.h"
#include "net/tor/session.h"

/* The SOCKS user name. Tor keeps streams with different passwords on different circuits. */
#define OMQ_SOCKS_USER "isolated"

/* NULL under TCP. */
struct omq_tor *omq_transport_tor(const struct omq_transport *t);
/* What links add to all that they receive. Zero under Tor. */
struct omq_latency omq_transport_latency(const struct omq_transport *t);
/* A SOCKS password: the same for the same label within this process, and fresh for NULL. */
struct omq_hex omq_transport_circuit(const struct omq_transport *t, const char *label);
/* Like omq_transport_watch, for any of the handler's callbacks; the rest are NULL. */
struct omq_watch *omq_transport_observe(struct omq_transport *t,
                                        const struct omq_tor_handler *handler);
