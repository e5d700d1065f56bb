#include "mixnet/link/bulletins.h"

/* So that a hello tells only roughly when the last link ended. */
#define HELLO_UNIT (4 * OMQ_PAGE_BLOCK)

static void forget(struct omq_bulletins *b) {
    b->latest = (struct omq_bulletin){0};
    b->kept_count = 0;
    b->resets++;
}

static bool refuse(struct omq_bulletins *b) {
    omq_catalogue_free(&b->catalogue);
    forget(b);
    return false;
}

bool omq_bulletins_take_catalogue(struct omq_bulletins *b, struct omq_bytes body) {
    bool was_reset;
    if (omq_catalogue_merge(&b->catalogue, body, &was_reset) != OMQ_OK)
        return refuse(b);
    if (was_reset)
        forget(b);
    return true;
}

static bool verify(struct omq_bulletins *b, const struct omq_mix_route *route,
                   const uint8_t *signed_bytes) {
    const struct omq_cascade *cascade = &route->plan->cascades[route->cascade];
    for (size_t i = 0; i < cascade->matcher_count; i++) {
        const uint8_t *key = route->directory->nodes[cascade->matchers[i]].identity;
        if ((!b->latest.serial || memcmp(key, b->signer, sizeof b->signer) == 0) &&
            omq_bulletin_verify(signed_bytes, b->suite, key)) {
            memcpy(b->signer, key, sizeof b->signer);
            return true;
        }
    }
    return false;
}

/* After a failover, the new entry may be a little behind the old one. */
bool omq_bulletins_take(struct omq_bulletins *b, const struct omq_mix_route *route,
                        struct omq_bytes body, omq_time now) {
    struct omq_reader r = omq_reader_of(body);
    struct omq_bytes signed_bytes = omq_reader_take(&r, OMQ_BULLETIN_LEN);
    struct omq_bulletin bulletin;
    if (omq_bulletin_parse(&bulletin, signed_bytes) != OMQ_OK ||
        bulletin.edition != b->catalogue.edition || !verify(b, route, signed_bytes.data))
        return refuse(b);
    if (bulletin.serial <= b->latest.serial)
        return true;
    if (bulletin.first < b->latest.first ||
        omq_changes_apply(&b->catalogue, bulletin.count, omq_reader_rest(&r)) != OMQ_OK ||
        !omq_bulletin_fits(&bulletin, &b->catalogue))
        return refuse(b);
    b->latest = bulletin;
    b->heard_at = now;
    struct omq_kept_bulletin *kept = &b->kept[b->kept_count++ % OMQ_KEPT_BULLETINS];
    *kept = (struct omq_kept_bulletin){bulletin.serial, omq_bulletins_pages(b)};
    omq_sha256(kept->hash, signed_bytes);
    return true;
}

const struct omq_kept_bulletin *omq_bulletins_find(const struct omq_bulletins *b, uint64_t serial) {
    for (size_t back = 1; back <= OMQ_MIN(b->kept_count, OMQ_KEPT_BULLETINS); back++) {
        const struct omq_kept_bulletin *kept =
            &b->kept[(b->kept_count - back) % OMQ_KEPT_BULLETINS];
        if (kept->serial == serial)
            return kept;
    }
    return NULL;
}

struct omq_page_range omq_bulletins_pages(const struct omq_bulletins *b) {
    return (struct omq_page_range){b->latest.first, b->latest.count};
}

void omq_bulletins_write_hello(struct omq_buf *out, const struct omq_bulletins *b) {
    uint64_t closed = b ? b->latest.count - OMQ_MIN(b->latest.count, OMQ_TABLE_ROWS) : 0;
    omq_buf_u64(out, b ? b->latest.edition : 0);
    omq_buf_u64(out, closed - closed % HELLO_UNIT);
}

void omq_bulletins_free(struct omq_bulletins *b) {
    omq_catalogue_free(&b->catalogue);
}
