#include "mixnet/pages/page.h"

#define CONTEXT "onionmq page v1"
#define SIGNED_LEN (OMQ_PAGE_LEN - OMQ_SIGNATURE_LEN)
#define PLAIN_LEN (SIGNED_LEN - 1 - OMQ_AEAD_TAG_LEN)
#define NAME_LEN 16

enum label { PAGE_KEY = 'p', SNAPSHOTS = 's', TAGS = 't' };

struct omq_feed_key omq_feed_key_of(const uint8_t space[static OMQ_ID_LEN],
                                    struct omq_feed_name name, const struct omq_query *query) {
    struct omq_feed_key key;
    struct omq_buf input = {0};
    omq_buf_u32(&input, name.generation);
    omq_buf_u64(&input, name.token);
    if (query)
        omq_buf_u64(&input, query->prefix);
    omq_hmac(key.bytes, OMQ_BYTES(space, OMQ_ID_LEN), omq_buf_view(&input),
             query ? query->clauses : (struct omq_bytes){0});
    omq_buf_free(&input);
    return key;
}

struct omq_feed_key omq_feed_key_of_snapshots(const struct omq_feed_key *feed) {
    struct omq_feed_key key;
    omq_derive(key.bytes, feed->bytes, SNAPSHOTS, (struct omq_bytes){0});
    return key;
}

static void write_name(uint8_t out[static NAME_LEN], uint64_t edition, uint64_t number) {
    omq_store_u64(out, edition);
    omq_store_u64(out + 8, number);
}

void omq_feed_key_tags(uint16_t out[static OMQ_PAGE_BLOCK], const struct omq_suite *suite,
                       const struct omq_feed_key *key, uint64_t edition, uint64_t block) {
    uint8_t name[NAME_LEN], derived[OMQ_KEY_LEN], stream[2 * OMQ_PAGE_BLOCK] = {0};
    write_name(name, edition, block);
    suite->derive(derived, key->bytes, TAGS, OMQ_BYTES(name, sizeof name));
    suite->stream(derived, stream, sizeof stream);
    for (size_t i = 0; i < OMQ_PAGE_BLOCK; i++)
        out[i] = (uint16_t)(stream[2 * i] << 8 | stream[2 * i + 1]);
}

static void derive_key(uint8_t *out, const struct omq_suite *suite, const struct omq_page *page,
                       const struct omq_feed_key *key) {
    uint8_t name[NAME_LEN + 1] = {[NAME_LEN] = page->version};
    write_name(name, page->edition, page->number);
    suite->derive(out, key->bytes, PAGE_KEY, OMQ_BYTES(name, sizeof name));
}

struct statement {
    uint8_t name[NAME_LEN], page[SIGNED_LEN];
};

static struct omq_bytes state(struct statement *s, const uint8_t *sealed, uint64_t edition,
                              uint64_t number) {
    write_name(s->name, edition, number);
    memcpy(s->page, sealed, SIGNED_LEN);
    return OMQ_BYTES(s, sizeof *s);
}

void omq_page_seal(uint8_t out[static OMQ_PAGE_LEN], const struct omq_suite *suite,
                   const struct omq_page *page, const struct omq_feed_key *key,
                   const uint8_t seed[static OMQ_SIGN_KEY_LEN]) {
    struct omq_buf plain = {0};
    struct statement s;
    uint8_t derived[OMQ_KEY_LEN];
    OMQ_ASSERT(page->data.len <= OMQ_PAGE_ROOM);
    omq_buf_u8(&plain, page->version);
    omq_buf_u8(&plain, page->flags);
    omq_buf_u64(&plain, page->before);
    omq_buf_u32(&plain, page->before_time);
    omq_buf_u16(&plain, page->resumes);
    omq_buf_bytes16(&plain, page->data);
    memset(out, 0, OMQ_PAGE_LEN);
    memcpy(out, plain.data, plain.len);
    omq_buf_free(&plain);
    derive_key(derived, suite, page, key);
    suite->seal(derived, out + 1, PLAIN_LEN);
    suite->sign(out + SIGNED_LEN, seed, CONTEXT, state(&s, out, page->edition, page->number));
}

bool omq_page_verify(const uint8_t sealed[static OMQ_PAGE_LEN], const struct omq_suite *suite,
                     uint64_t edition, uint64_t number,
                     const uint8_t signer[static OMQ_SIGN_KEY_LEN]) {
    struct statement s;
    return suite->verify(sealed + SIGNED_LEN, signer, CONTEXT, state(&s, sealed, edition, number));
}

enum omq_err omq_page_open(struct omq_page *page, const struct omq_suite *suite,
                           const struct omq_feed_key *key, uint8_t sealed[static OMQ_PAGE_LEN]) {
    uint8_t derived[OMQ_KEY_LEN], plain[PLAIN_LEN + OMQ_AEAD_TAG_LEN];
    page->version = omq_page_version(sealed);
    derive_key(derived, suite, page, key);
    memcpy(plain, sealed + 1, sizeof plain); /* a wrong key destroys what it is tried on */
    if (suite->open(derived, plain, PLAIN_LEN) != OMQ_OK)
        return OMQ_ERR_AUTH;
    memcpy(sealed + 1, plain, PLAIN_LEN);
    struct omq_reader r = omq_reader_of(OMQ_BYTES(sealed + 1, PLAIN_LEN));
    page->flags = omq_reader_u8(&r);
    page->before = omq_reader_u64(&r);
    page->before_time = omq_reader_u32(&r);
    page->resumes = omq_reader_u16(&r);
    page->data = omq_reader_bytes16(&r);
    return r.failed || page->resumes > page->data.len ? OMQ_ERR_MALFORMED : OMQ_OK;
}

void omq_page_entry_write_head(struct omq_buf *out, const struct omq_page_entry *entry) {
    omq_buf_u8(out, (uint8_t)entry->kind);
    omq_buf_u64(out, entry->position);
    omq_buf_u32(out, entry->time);
    omq_buf_u32(out, (uint32_t)entry->body.len);
}

enum omq_err omq_page_entry_read(struct omq_reader *r, struct omq_page_entry *out) {
    struct omq_reader ahead = *r;
    *out = (struct omq_page_entry){0};
    if (r->left < OMQ_ENTRY_HEAD)
        return OMQ_ERR_NOT_FOUND;
    out->kind = omq_reader_u8(&ahead);
    out->position = omq_reader_u64(&ahead);
    out->time = omq_reader_u32(&ahead);
    size_t len = omq_reader_u32(&ahead);
    if (out->kind < OMQ_ENTRY_EVENT || out->kind > OMQ_ENTRY_SNAPSHOT ||
        (out->kind == OMQ_ENTRY_ERASE && len != OMQ_ID_LEN) ||
        (out->kind == OMQ_ENTRY_SNAPSHOT && len != 0) ||
        len > omq_params_max_sealed(&(struct omq_params){.max_event = OMQ_MAX_EVENT}))
        return OMQ_ERR_MALFORMED;
    if (ahead.left < len)
        return OMQ_ERR_NOT_FOUND;
    out->body = omq_reader_take(&ahead, len);
    *r = ahead;
    return OMQ_OK;
}
