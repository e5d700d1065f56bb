#include "mixnet/pages/catalogue.h"

#define FRAME_PAGES (32 * OMQ_PAGE_BLOCK)
/* A bulletin's changes are listed before what it drops is trimmed. */
#define MAX_LISTED (OMQ_MAX_PAGES + 2 * FRAME_PAGES)
#define MAX_NUMBER ((uint64_t)1 << 62)

static const uint8_t unhashed[OMQ_HASH_LEN];

void omq_catalogue_free(struct omq_catalogue *c) {
    omq_buf_free(&c->listings);
    omq_buf_free(&c->hashes);
    *c = (struct omq_catalogue){0};
}

void omq_catalogue_reset(struct omq_catalogue *c, uint64_t edition, uint64_t from) {
    omq_catalogue_free(c);
    c->edition = edition;
    c->base = c->count = from - from % OMQ_PAGE_BLOCK;
}

static uint8_t *listing_of(const struct omq_catalogue *c, uint64_t number) {
    return c->listings.data + (number - c->base) * OMQ_LISTING_LEN;
}

static uint8_t *hash_of(const struct omq_catalogue *c, uint64_t number) {
    return c->hashes.data + (number - c->base) / OMQ_PAGE_BLOCK * OMQ_HASH_LEN;
}

static struct omq_listing decode(const uint8_t *bytes) {
    return (struct omq_listing){(uint16_t)(bytes[0] << 8 | bytes[1]), bytes[2]};
}

struct omq_listing omq_catalogue_at(const struct omq_catalogue *c, uint64_t number) {
    return number >= c->base && number < c->count ? decode(listing_of(c, number))
                                                  : (struct omq_listing){0};
}

bool omq_catalogue_set(struct omq_catalogue *c, uint64_t number, struct omq_listing listing) {
    struct omq_listing old = omq_catalogue_at(c, number);
    if (number < c->base)
        return true;
    if (number > c->count || listing.version == 0 || (old.version && old.tag != listing.tag) ||
        number - c->base >= MAX_LISTED)
        return false;
    if (listing.version <= old.version)
        return true;
    if (number == c->count) {
        omq_buf_extend(&c->listings, OMQ_LISTING_LEN);
        if (c->count++ % OMQ_PAGE_BLOCK == 0)
            omq_buf_extend(&c->hashes, OMQ_HASH_LEN);
    }
    uint8_t bytes[] = {(uint8_t)(listing.tag >> 8), (uint8_t)listing.tag, listing.version};
    memcpy(listing_of(c, number), bytes, sizeof bytes);
    memset(hash_of(c, number), 0, OMQ_HASH_LEN);
    c->stale_from = OMQ_MIN(c->stale_from, number / OMQ_PAGE_BLOCK);
    c->hashed = false;
    return true;
}

void omq_catalogue_trim(struct omq_catalogue *c, uint64_t first) {
    uint64_t base = first - first % OMQ_PAGE_BLOCK;
    if (base > c->count)
        omq_catalogue_reset(c, c->edition, base);
    if (base <= c->base)
        return;
    omq_buf_drop(&c->listings, (base - c->base) * OMQ_LISTING_LEN);
    omq_buf_drop(&c->hashes, (base - c->base) / OMQ_PAGE_BLOCK * OMQ_HASH_LEN);
    c->base = base;
    c->hashed = false;
}

const uint8_t *omq_catalogue_hash(struct omq_catalogue *c) {
    if (c->hashed)
        return c->hash;
    for (uint64_t at = OMQ_MAX(c->stale_from * OMQ_PAGE_BLOCK, c->base); at < c->count;
         at += OMQ_PAGE_BLOCK) {
        size_t len = OMQ_MIN(c->count - at, OMQ_PAGE_BLOCK) * OMQ_LISTING_LEN;
        if (memcmp(hash_of(c, at), unhashed, OMQ_HASH_LEN) == 0)
            omq_sha256(hash_of(c, at), OMQ_BYTES(listing_of(c, at), len));
    }
    omq_sha256(c->hash, omq_buf_view(&c->hashes));
    c->stale_from = c->count / OMQ_PAGE_BLOCK;
    c->hashed = true;
    return c->hash;
}

uint64_t omq_catalogue_write(struct omq_buf *out, const struct omq_catalogue *c, uint64_t from) {
    uint64_t to = OMQ_MIN(from + FRAME_PAGES, c->count);
    OMQ_ASSERT(from >= c->base && from <= c->count && from % OMQ_PAGE_BLOCK == 0);
    omq_buf_u64(out, c->edition);
    omq_buf_u64(out, from);
    if (to > from)
        omq_buf_put(out, listing_of(c, from), (to - from) * OMQ_LISTING_LEN);
    return to;
}

enum omq_err omq_catalogue_merge(struct omq_catalogue *c, struct omq_bytes body, bool *was_reset) {
    struct omq_reader r = omq_reader_of(body);
    uint64_t edition = omq_reader_u64(&r), number = omq_reader_u64(&r);
    *was_reset = false;
    if (r.failed || edition == 0 || number % OMQ_PAGE_BLOCK != 0 || number >= MAX_NUMBER ||
        r.left % OMQ_LISTING_LEN != 0)
        return OMQ_ERR_MALFORMED;
    *was_reset = edition != c->edition || number > c->count;
    if (*was_reset)
        omq_catalogue_reset(c, edition, number);
    while (r.left > 0)
        if (!omq_catalogue_set(c, number++, decode(omq_reader_take(&r, OMQ_LISTING_LEN).data)))
            return OMQ_ERR_MALFORMED;
    return OMQ_OK;
}
