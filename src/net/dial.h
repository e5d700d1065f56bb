/* dial.h - one outgoing stream through the transport, on a Tor circuit of its own. */
#pragma once

#include "base/time.h"
#include "net/transport.h"

/* Takes a connected non-blocking socket, or -1 and the reason. The dial is freed already. */
typedef void omq_dialled_fn(void *ctx, int fd, const struct omq_diag *why);

struct omq_dial;

/* `address` is HOST:PORT. Under TCP the host must be numeric. The stream is meant to last, so an
 * onion at OMQ_ONION_PORT is dialled at OMQ_ONION_LINK_PORT. */
struct omq_dial *omq_dial(struct omq_transport *t, const char *address, omq_time timeout,
                          omq_dialled_fn *done, void *ctx);
void omq_dial_cancel(struct omq_dial *d); /* accepts NULL */
