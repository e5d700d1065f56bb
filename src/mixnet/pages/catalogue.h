/* catalogue.h - the tag and version of every page of an edition. Matchers, mixes and gateways all
 * hold one, and a bulletin signs its hash. */
#pragma once

#include "mixnet/pages/page.h"

#define OMQ_LISTING_LEN ((size_t)3)
#define OMQ_MAX_PAGES ((uint64_t)1 << 22) /* at one time */

struct omq_listing {
    uint16_t tag;
    uint8_t version; /* 0 for a page that is not listed */
};

/* A zeroed struct is empty, and of no edition. */
struct omq_catalogue {
    uint64_t edition;
    uint64_t base, count; /* it lists the pages between; `base` starts a block */
    struct omq_buf listings, hashes;
    uint64_t stale_from; /* the first block that may need hashing again */
    bool hashed;
    uint8_t hash[OMQ_HASH_LEN];
};

/* Empties it. The next page is the first of the block that has `from`. */
void omq_catalogue_reset(struct omq_catalogue *c, uint64_t edition, uint64_t from);
struct omq_listing omq_catalogue_at(const struct omq_catalogue *c, uint64_t number);
/* Lists the next page, or raises the version of a listed one; a lower version changes nothing, nor
 * does a page before `base`. False, changing nothing, if that would leave a hole, change a tag or
 * pass the limit. */
bool omq_catalogue_set(struct omq_catalogue *c, uint64_t number, struct omq_listing listing);
/* Drops the whole blocks before a page. */
void omq_catalogue_trim(struct omq_catalogue *c, uint64_t first);
const uint8_t *omq_catalogue_hash(struct omq_catalogue *c);
void omq_catalogue_free(struct omq_catalogue *c);

/* Appends the body of a catalogue frame, with the pages from `from`, which starts a block and is
 * not before `base`. Returns the first page that did not fit, or `count`. */
uint64_t omq_catalogue_write(struct omq_buf *out, const struct omq_catalogue *c, uint64_t from);
/* Takes such a body. It first empties the catalogue, and sets `*was_reset`, if this is of another
 * edition or does not join on. */
OMQ_MUST_USE enum omq_err omq_catalogue_merge(struct omq_catalogue *c, struct omq_bytes body,
                                              bool *was_reset);
