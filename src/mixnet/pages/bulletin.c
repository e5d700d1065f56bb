#include "mixnet/pages/bulletin.h"

#include "mixnet/pages/read.h"

#define CONTEXT "onionmq bulletin v1"
#define SIGNED_LEN (OMQ_BULLETIN_LEN - OMQ_SIGNATURE_LEN)
#define MAX_NUMBER ((uint64_t)1 << 62)
#define CHANGES_PER_UNIT 40

void omq_bulletin_write(struct omq_buf *out, const struct omq_suite *suite,
                        const struct omq_bulletin *b, const uint8_t seed[static OMQ_SIGN_KEY_LEN]) {
    const uint64_t numbers[] = {b->edition, b->serial,  b->log,   b->term,
                                b->head,    b->trimmed, b->first, b->count};
    const uint32_t times[] = {b->clock, b->started, b->trimmed_time, b->utc};
    for (size_t i = 0; i < OMQ_COUNT(numbers); i++)
        omq_buf_u64(out, numbers[i]);
    for (size_t i = 0; i < OMQ_COUNT(times); i++)
        omq_buf_u32(out, times[i]);
    omq_buf_put(out, b->directory, sizeof b->directory);
    omq_buf_put(out, b->catalogue, sizeof b->catalogue);
    uint8_t *signature = omq_buf_extend(out, OMQ_SIGNATURE_LEN);
    suite->sign(signature, seed, CONTEXT, OMQ_BYTES(signature - SIGNED_LEN, SIGNED_LEN));
}

enum omq_err omq_bulletin_parse(struct omq_bulletin *b, struct omq_bytes bytes) {
    struct omq_reader r = omq_reader_of(bytes);
    uint64_t *numbers[] = {&b->edition, &b->serial,  &b->log,   &b->term,
                           &b->head,    &b->trimmed, &b->first, &b->count};
    uint32_t *times[] = {&b->clock, &b->started, &b->trimmed_time, &b->utc};
    for (size_t i = 0; i < OMQ_COUNT(numbers); i++)
        *numbers[i] = omq_reader_u64(&r);
    for (size_t i = 0; i < OMQ_COUNT(times); i++)
        *times[i] = omq_reader_u32(&r);
    omq_reader_copy(&r, b->directory, sizeof b->directory);
    omq_reader_copy(&r, b->catalogue, sizeof b->catalogue);
    omq_reader_take(&r, OMQ_SIGNATURE_LEN);
    bool valid = omq_reader_done(&r) && b->edition && b->serial && b->log && b->first <= b->count &&
                 b->count < MAX_NUMBER && b->count - b->first <= OMQ_MAX_PAGES;
    return valid ? OMQ_OK : OMQ_ERR_MALFORMED;
}

bool omq_bulletin_verify(const uint8_t bytes[static OMQ_BULLETIN_LEN],
                         const struct omq_suite *suite,
                         const uint8_t signer[static OMQ_SIGN_KEY_LEN]) {
    return suite->verify(bytes + SIGNED_LEN, signer, CONTEXT, OMQ_BYTES(bytes, SIGNED_LEN));
}

bool omq_bulletin_fits(const struct omq_bulletin *bulletin, struct omq_catalogue *catalogue) {
    if (catalogue->edition != bulletin->edition)
        return false;
    omq_catalogue_trim(catalogue, bulletin->first);
    return catalogue->count == bulletin->count && catalogue->base <= bulletin->first &&
           memcmp(omq_catalogue_hash(catalogue), bulletin->catalogue, OMQ_HASH_LEN) == 0;
}

size_t omq_changes_per_round(const struct omq_params *params) {
    return CHANGES_PER_UNIT * omq_read_units(params);
}

size_t omq_changes_room(const struct omq_params *params, enum omq_class class) {
    size_t rounds = class == OMQ_CLASS_LIGHT ? OMQ_LIGHT_EVERY : 1;
    return 2 * sizeof(uint16_t) + rounds * omq_changes_per_round(params) * OMQ_LISTING_LEN;
}

bool omq_changes_write(struct omq_buf *out, size_t room, const struct omq_catalogue *catalogue,
                       struct omq_page_changes changes) {
    uint64_t added = catalogue->count - changes.count_before;
    size_t end = out->len + room;
    if (changes.count_before < catalogue->base || added > room ||
        2 * sizeof(uint16_t) + (added + changes.grown_count) * OMQ_LISTING_LEN > room)
        return false;
    for (size_t i = 0; i < changes.grown_count; i++)
        if (catalogue->count - changes.grown[i] > UINT16_MAX)
            return false;
    omq_buf_u16(out, (uint16_t)added);
    omq_buf_u16(out, (uint16_t)changes.grown_count);
    for (uint64_t number = changes.count_before; number < catalogue->count; number++) {
        omq_buf_u16(out, omq_catalogue_at(catalogue, number).tag);
        omq_buf_u8(out, omq_catalogue_at(catalogue, number).version);
    }
    for (size_t i = 0; i < changes.grown_count; i++) {
        omq_buf_u16(out, (uint16_t)(catalogue->count - changes.grown[i]));
        omq_buf_u8(out, omq_catalogue_at(catalogue, changes.grown[i]).version);
    }
    omq_buf_extend(out, end - out->len);
    return true;
}

enum omq_err omq_changes_apply(struct omq_catalogue *catalogue, uint64_t count,
                               struct omq_bytes changes) {
    struct omq_reader r = omq_reader_of(changes);
    uint64_t added = omq_reader_u16(&r), grown = omq_reader_u16(&r);
    bool valid = !r.failed && added <= count && r.left >= (added + grown) * OMQ_LISTING_LEN;
    for (; valid && added > 0; added--) {
        uint16_t tag = omq_reader_u16(&r);
        valid = omq_catalogue_set(catalogue, count - added,
                                  (struct omq_listing){tag, omq_reader_u8(&r)});
    }
    for (; valid && grown > 0; grown--) {
        uint64_t number = count - omq_reader_u16(&r);
        struct omq_listing listing = {omq_catalogue_at(catalogue, number).tag, omq_reader_u8(&r)};
        valid = number < catalogue->count &&
                (listing.version == 0 || omq_catalogue_set(catalogue, number, listing));
    }
    return valid ? OMQ_OK : OMQ_ERR_MALFORMED;
}
