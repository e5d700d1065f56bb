/* peer_cache.h - what a gateway remembers of a tree-mode space, and the members that an invite
 * names.
 *
 *   peer cache  = version:u8 | secret[32] | tcp_address:bytes8 | neighbours:u8 | routes:bytes32 |
 *           address:bytes8 *
 *   hints = version:u8 | address:bytes8 *
 *
 * A peer cache of version 1 has no routes. */
#pragma once

#include "net/onion.h"
#include "net/transport.h"
#include "tree/frame.h"

#define OMQ_PEER_CACHE_FILE "members"
#define OMQ_PEER_CACHE_HINTS 5 /* members named in an invite */

struct omq_peer_cache {
    uint8_t secret[OMQ_KEY_LEN]; /* this member's onion key and keyed choices follow from it */
    struct omq_tree_address tcp_address; /* where it last listened under TCP, or empty */
    struct omq_buf members;              /* addresses as in a frame, the most promising first */
    size_t neighbours;                   /* how many of the first were neighbours */
    struct omq_buf routes;               /* from omq_tree_save_routes, or empty */
};

/* Reads the peer cache in a space's directory, or makes one. Free it even on failure. */
OMQ_MUST_USE enum omq_err omq_peer_cache_open(struct omq_peer_cache *cache, const char *dir,
                                              struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_peer_cache_parse(struct omq_peer_cache *cache,
                                               struct omq_bytes bytes);
OMQ_MUST_USE enum omq_err omq_peer_cache_save(const struct omq_peer_cache *cache, const char *dir,
                                              struct omq_diag *diag);
/* Says that the peer cache cannot be read, and returns the error. */
enum omq_err omq_peer_cache_damaged(const char *dir, struct omq_diag *diag);
void omq_peer_cache_free(struct omq_peer_cache *cache);

void omq_peer_cache_onion_seed(const struct omq_peer_cache *cache,
                               uint8_t seed[static OMQ_ONION_SEED_LEN]);
void omq_peer_cache_choice_secret(const struct omq_peer_cache *cache,
                                  uint8_t secret[static OMQ_KEY_LEN]);

/* Under Tor only onion services are dialled or named, and under TCP none. */
bool omq_peer_cache_can_dial(enum omq_transport_kind transport, const char *address);

/* Adds the members that an invite's hints name. Empty hints name none. */
OMQ_MUST_USE enum omq_err omq_peer_cache_take_hints(struct omq_peer_cache *cache,
                                                    struct omq_bytes hints, struct omq_diag *diag);
/* Replaces `hints` with this member and a few others; false if that names nobody. `listen` is
 * where it is set to listen under TCP, or NULL. */
bool omq_peer_cache_give_hints(const struct omq_peer_cache *cache, struct omq_buf *hints,
                               enum omq_transport_kind transport, const char *listen);
