/* sphinx.h - Sphinx packets in their KEM form, and single-use reply blocks.
 *
 *   packet  = header | payload
 *   header  = version:u8 | epoch:u32 | KEM ciphertext[32] | routing[244] | mac[16]
 *   route   = command:u8 | time:u64 | next[16]         what one hop finds in the routing
 *   payload = zeros[16] | body                         under one Lioness layer per hop
 */
#pragma once

#include "crypto/suite.h"
#include "event/params.h"

#define OMQ_SPHINX_VERSION 1
#define OMQ_SPHINX_MAX_HOPS (OMQ_CASCADE_LEN + 1)
#define OMQ_SPHINX_HEADER_LEN ((size_t)297)
/* Where the body starts in a packet. */
#define OMQ_SPHINX_BODY_AT (OMQ_SPHINX_HEADER_LEN + 16)
#define OMQ_SPHINX_TAG_LEN 16

enum omq_route_command {
    OMQ_ROUTE_FORWARD = 1, /* a request: to the node `next`, one step nearer the matcher */
    OMQ_ROUTE_BACK,        /* a reply: to the node `next`, one step nearer the gateway */
    OMQ_ROUTE_DELIVER,     /* a reply: to the gateway on the link `next` */
    OMQ_ROUTE_ANSWER,      /* a request that has reached its matcher */
};

struct omq_route {
    enum omq_route_command command;
    omq_time time; /* steady: when to release the packet; eager: how long to keep it */
    uint8_t next[OMQ_ID_LEN];
};

struct omq_path {
    uint32_t epoch;
    size_t len;
    struct {
        const uint8_t *key; /* the hop's packet key for the epoch */
        struct omq_route route;
    } hops[OMQ_SPHINX_MAX_HOPS];
};

/* What a matcher needs to answer once. */
struct omq_reply_block {
    uint8_t first_hop[OMQ_ID_LEN];
    uint8_t header[OMQ_SPHINX_HEADER_LEN];
    uint8_t key[OMQ_KEY_LEN];
};

/* What the gateway keeps to recognise and open that answer, and wipes afterwards. */
struct omq_reply_secret {
    uint8_t id[OMQ_ID_LEN];
    uint8_t key[OMQ_KEY_LEN];
    uint8_t hop_keys[OMQ_CASCADE_LEN][OMQ_KEY_LEN];
};

/* What a hop learns from a packet. */
struct omq_unwrapped {
    uint32_t epoch;
    uint8_t tag[OMQ_SPHINX_TAG_LEN]; /* the same for every replay of the packet */
    struct omq_route route;
};

/* Makes a packet in place around the body that the caller put at OMQ_SPHINX_BODY_AT. */
OMQ_MUST_USE enum omq_err omq_sphinx_wrap(const struct omq_suite *suite, uint8_t *packet,
                                          size_t len, const struct omq_path *path,
                                          struct omq_rng rng);
/* Reads which epoch's key a packet needs. */
OMQ_MUST_USE enum omq_err omq_sphinx_epoch(struct omq_bytes packet, uint32_t *epoch);
/* Removes one layer in place. OMQ_ERR_AUTH if the header was changed or is for another key, or if
 * this is the matcher and the payload was changed. */
OMQ_MUST_USE enum omq_err omq_sphinx_unwrap(const struct omq_suite *suite, struct omq_kem_key *key,
                                            uint8_t *packet, size_t len, struct omq_unwrapped *out);

/* Makes a reply block for a path of OMQ_CASCADE_LEN hops. The caller sets `first_hop`. */
OMQ_MUST_USE enum omq_err omq_sphinx_reply_block(const struct omq_suite *suite,
                                                 struct omq_reply_block *block,
                                                 struct omq_reply_secret *secret,
                                                 const struct omq_path *path, struct omq_rng rng);
/* Makes a reply in place around the body at OMQ_SPHINX_BODY_AT. */
void omq_sphinx_reply(const struct omq_suite *suite, uint8_t *packet, size_t len,
                      const struct omq_reply_block *block);
/* The id of the secret that opens a delivered reply, or NULL if the packet is too short. */
const uint8_t *omq_sphinx_reply_id(struct omq_bytes packet);
/* Opens a delivered reply in place, leaving the body at OMQ_SPHINX_BODY_AT. */
OMQ_MUST_USE enum omq_err omq_sphinx_open_reply(const struct omq_suite *suite, uint8_t *packet,
                                                size_t len, const struct omq_reply_secret *secret);
