/* circuits.h - runs multipath.h over the links between two nodes, at either end.
 * The trunk and the link listener own the links, and lend them to this. */
#pragma once

#include "directory/directory.h"
#include "mixnet/multipath/multipath.h"
#include "net/link.h"

struct omq_circuits_handler {
    void *ctx;
    /* This circuit has been removed, and its owner must close the link. Must not free the whole. */
    void (*close)(void *ctx, size_t index, const struct omq_diag *why);
    /* Optional: there is no circuit, and no frame waits for one. May free the whole. */
    void (*unused)(void *ctx);
};

struct omq_circuits;

struct omq_circuits *omq_circuits_new(struct event_base *base,
                                      const struct omq_circuits_handler *handler);
void omq_circuits_free(struct omq_circuits *c); /* accepts NULL */

/* OMQ_ID_LEN random bytes, for the hello or the welcome of each circuit. */
struct omq_bytes omq_circuits_session(const struct omq_circuits *c);
/* Closes the circuit that had this index. If the peer's session is a new one, it has lost the
 * others too, so they are closed as well. */
void omq_circuits_add(struct omq_circuits *c, size_t index, struct omq_link *link,
                      const uint8_t session[static OMQ_ID_LEN], omq_time round_trip);
/* Call it before the link is freed. Does nothing if there is no such circuit. */
void omq_circuits_remove(struct omq_circuits *c, size_t index);

/* As in multipath.h. No callback runs inside them. */
size_t omq_circuits_count(const struct omq_circuits *c);
bool omq_circuits_send(struct omq_circuits *c, uint8_t type, struct omq_bytes body);
bool omq_circuits_receive(struct omq_circuits *c, size_t index, uint8_t type,
                          struct omq_bytes body);
