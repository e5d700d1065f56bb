/* The first byte chooses the parser. What one accepts must be written back the same. */
#include "lab/sim/null_suite.h"
#include "mixnet/pages/bulletin.h"
#include "mixnet/pages/read.h"
#include "mixnet/pages/registration.h"
#include "tests/support/fuzz.h"

static const uint8_t seed[OMQ_SIGN_KEY_LEN];
static const struct omq_feed_key key;

/* The null cipher's tag covers no data, so the input can stand for a page's plaintext. */
static void page(struct omq_bytes in, struct omq_buf *again) {
    struct omq_page p = {.version = 1};
    uint8_t *sealed = omq_buf_extend(again, OMQ_PAGE_LEN);
    const size_t head = 17;
    omq_page_seal(sealed, &omq_suite_null, &p, &key, seed);
    memcpy(sealed + 1, in.data, OMQ_MIN(in.len, head + OMQ_PAGE_ROOM));
    if (omq_page_open(&p, &omq_suite_null, &key, sealed) == OMQ_OK)
        OMQ_ASSERT(p.data.data == sealed + 1 + head && p.data.len <= OMQ_PAGE_ROOM &&
                   p.resumes <= p.data.len);
}

static void entries(struct omq_bytes in, struct omq_buf *again) {
    struct omq_reader r = omq_reader_of(in);
    struct omq_page_entry entry;
    while (omq_page_entry_read(&r, &entry) == OMQ_OK) {
        omq_page_entry_write_head(again, &entry);
        omq_buf_put(again, entry.body.data, entry.body.len);
    }
    OMQ_ASSERT(omq_bytes_equal(omq_buf_view(again), OMQ_BYTES(in.data, in.len - r.left)));
}

static void bulletin(struct omq_bytes in, struct omq_buf *again) {
    struct omq_bulletin b;
    if (omq_bulletin_parse(&b, in) != OMQ_OK)
        return;
    omq_bulletin_write(again, &omq_suite_null, &b, seed);
    OMQ_ASSERT(in.len == again->len &&
               memcmp(in.data, again->data, in.len - OMQ_SIGNATURE_LEN) == 0);
    OMQ_ASSERT(omq_read_stripes((struct omq_page_range){b.first, b.count}) <=
               OMQ_MAX_PAGES / OMQ_TABLE_ROWS);
}

/* Steps of kind:u8 | number:u64 | length:u16 | body. Whatever they leave can be sent on, and has
 * the same hash there. */
static void catalogue(struct omq_bytes in, struct omq_buf *again) {
    struct omq_catalogue c = {.edition = 1}, copy = {0};
    struct omq_reader r = omq_reader_of(in);
    bool was_reset;
    for (enum omq_err err = OMQ_OK; err == OMQ_OK && r.left > 0 && !r.failed;) {
        uint8_t kind = omq_reader_u8(&r) % 3;
        uint64_t number = omq_reader_u64(&r) % ((uint64_t)1 << 61);
        struct omq_bytes body = omq_reader_bytes16(&r);
        if (kind == 0)
            err = omq_catalogue_merge(&c, body, &was_reset);
        else if (kind == 1)
            err = omq_changes_apply(&c, number, body);
        else
            omq_catalogue_trim(&c, number);
        omq_catalogue_hash(&c);
    }
    uint64_t at = c.base;
    do {
        again->len = 0;
        at = omq_catalogue_write(again, &c, at);
        OMQ_ASSERT(omq_catalogue_merge(&copy, omq_buf_view(again), &was_reset) == OMQ_OK);
    } while (at < c.count);
    OMQ_ASSERT(memcmp(omq_catalogue_hash(&c), omq_catalogue_hash(&copy), OMQ_HASH_LEN) == 0);
    omq_catalogue_free(&c);
    omq_catalogue_free(&copy);
}

static void query(struct omq_bytes in, struct omq_buf *again) {
    struct omq_read_query q;
    if (omq_read_query_parse(&q, in) != OMQ_OK)
        return;
    omq_read_query_write(again, &q);
    OMQ_ASSERT(omq_bytes_equal(omq_buf_view(again), in));
}

static void answer(struct omq_bytes in, struct omq_buf *again) {
    struct omq_read_answer a;
    if (omq_read_answer_parse(&a, in) != OMQ_OK)
        return;
    omq_read_answer_write(again, &a);
    OMQ_ASSERT(omq_bytes_equal(omq_buf_view(again), in));
}

static void registration(struct omq_bytes in, struct omq_buf *again) {
    struct omq_event event = {.flags = OMQ_EVENT_RETAIN, .body = in};
    struct omq_registration got;
    if (!omq_registration_read(&got, &event))
        return;
    omq_buf_u8(again, 'Q');
    omq_buf_u32(again, got.until);
    omq_buf_u32(again, got.feed.generation);
    omq_buf_u64(again, got.feed.token);
    omq_buf_u64(again, got.query.prefix);
    omq_buf_u8(again, (uint8_t)got.query.clause_count);
    omq_buf_put(again, got.query.clauses.data, got.query.clauses.len);
    OMQ_ASSERT(omq_bytes_equal(omq_buf_view(again), in));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static void (*const parsers[])(struct omq_bytes, struct omq_buf *) = {
        page, entries, bulletin, catalogue, query, answer, registration};
    struct omq_buf again = {0};
    if (size > 0)
        parsers[data[0] % OMQ_COUNT(parsers)](OMQ_BYTES(data + 1, size - 1), &again);
    omq_buf_free(&again);
    return 0;
}
