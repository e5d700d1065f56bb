/* bulletins.h - what a gateway knows of the pages: the catalogue, and the bulletins that signed it.
 * All of it is public, and the same for every gateway of a class. */
#pragma once

#include "mixnet/link/route.h"
#include "mixnet/pages/bulletin.h"
#include "mixnet/pages/read.h"

#define OMQ_KEPT_BULLETINS 256

/* Set `suite` in a zeroed struct. */
struct omq_bulletins {
    const struct omq_suite *suite;
    /* It may run ahead of `latest`, so use no page from that one's count on. */
    struct omq_catalogue catalogue;
    struct omq_bulletin latest; /* all zeros while there is none */
    omq_time heard_at;
    uint64_t resets; /* grows when the catalogue starts afresh */
    uint8_t signer[OMQ_SIGN_KEY_LEN];

    struct omq_kept_bulletin {
        uint64_t serial;
        struct omq_page_range pages;
        uint8_t hash[OMQ_HASH_LEN];
    } kept[OMQ_KEPT_BULLETINS];
    size_t kept_count;
};

/* Each takes a frame. False if it is forged or malformed; the catalogue then starts afresh. */
bool omq_bulletins_take_catalogue(struct omq_bulletins *b, struct omq_bytes body);
bool omq_bulletins_take(struct omq_bulletins *b, const struct omq_mix_route *route,
                        struct omq_bytes body, omq_time now);

/* One of the latest, or NULL. */
const struct omq_kept_bulletin *omq_bulletins_find(const struct omq_bulletins *b, uint64_t serial);
struct omq_page_range omq_bulletins_pages(const struct omq_bulletins *b);
/* Appends the hello's edition, and the page from which it needs the catalogue; with NULL,
 * zeros. */
void omq_bulletins_write_hello(struct omq_buf *out, const struct omq_bulletins *b);
void omq_bulletins_free(struct omq_bulletins *b);
