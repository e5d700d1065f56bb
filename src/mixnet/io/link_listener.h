/* link_listener.h - the listening end of mix-mode links: greets gateways and nodes, answers their
 * pings, and finds a link again by its id. */
#pragma once

#include "directory/directory.h"
#include "net/transport.h"

#define OMQ_LINK_LISTENER_MAX_GREETING                                                             \
    256 /* links yet to say hello; one more closes the oldest                                      \
         */

enum omq_peer_kind { OMQ_PEER_GATEWAY, OMQ_PEER_NODE };

/* A gateway's id is the one in its hello; a node's is omq_node_id of the identity that it proved.
 */
struct omq_peer {
    enum omq_peer_kind kind;
    uint8_t id[OMQ_ID_LEN];
};

/* The callbacks may send, but must not free the link listener. */
struct omq_link_listener_handler {
    void *ctx;
    /* Whether to welcome the peer; otherwise it is told that there is no room. A node's new link
     * replaces its old one. */
    bool (*admit)(void *ctx, const struct omq_peer *peer);
    void (*packet)(void *ctx, const struct omq_peer *from, struct omq_bytes packet);
};

struct omq_link_listener;

/* Takes over the listening socket. `seed` is this node's identity. */
struct omq_link_listener *omq_link_listener_new(struct omq_transport *t, int fd,
                                                const uint8_t seed[static OMQ_SIGN_KEY_LEN],
                                                const struct omq_link_listener_handler *handler);
void omq_link_listener_free(struct omq_link_listener *e); /* closes every link; accepts NULL */

/* False if the packet was dropped, because there is no such link or its queue is full. */
bool omq_link_listener_send(struct omq_link_listener *e, const struct omq_peer *to,
                            struct omq_bytes packet);
/* How many links of this kind have been welcomed and are up. */
size_t omq_link_listener_count(const struct omq_link_listener *e, enum omq_peer_kind kind);
/* Closes the link to a peer, if there is one, as when a node leaves the directory. */
void omq_link_listener_drop(struct omq_link_listener *e, const struct omq_peer *peer);
