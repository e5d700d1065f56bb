#include "tests/support/edition.h"

#include "lab/sim/memory_store.h"
#include "lab/sim/null_suite.h"

void test_edition_init(struct test_edition *e, uint64_t id) {
    *e = (struct test_edition){.store = omq_memory_store_new()};
    e->copy = omq_page_copy_new(e->store);
    e->leader = omq_leader_new(e->copy);
    test_edition_reset(e, id);
}

void test_edition_free(struct test_edition *e) {
    omq_leader_free(e->leader);
    omq_page_copy_free(e->copy);
    omq_memory_store_free(e->store);
}

void test_edition_reset(struct test_edition *e, uint64_t id) {
    e->bulletin = (struct omq_bulletin){.edition = id, .log = 1};
    omq_page_copy_reset(e->copy, id);
}

static void put(struct test_edition *e, uint64_t number, uint8_t version) {
    uint8_t page[OMQ_PAGE_LEN];
    memset(page, version, sizeof page);
    page[1] = e->salt;
    omq_store_u64(page + 8, e->bulletin.edition);
    omq_store_u64(page + OMQ_PAGE_LEN - 8, number);
    omq_page_copy_put(e->copy, number, (uint16_t)number, page);
}

void test_edition_add(struct test_edition *e, size_t pages) {
    while (pages-- > 0)
        put(e, omq_page_copy_catalogue(e->copy)->count, 1);
}

void test_edition_grow(struct test_edition *e, uint64_t number) {
    put(e, number, omq_catalogue_at(omq_page_copy_catalogue(e->copy), number).version + 1);
}

void test_edition_commit(struct test_edition *e, uint64_t first, omq_time now) {
    static const uint8_t seed[OMQ_SIGN_KEY_LEN];
    struct omq_catalogue *catalogue = omq_page_copy_catalogue(e->copy);
    struct omq_buf bytes = {0};
    omq_catalogue_trim(catalogue, first);
    e->bulletin.serial++;
    e->bulletin.first = first;
    e->bulletin.count = catalogue->count;
    memcpy(e->bulletin.catalogue, omq_catalogue_hash(catalogue), OMQ_HASH_LEN);
    omq_bulletin_write(&bytes, &omq_suite_null, &e->bulletin, seed);
    OMQ_ASSERT(omq_page_copy_commit(e->copy, omq_buf_view(&bytes), now));
    omq_buf_free(&bytes);
}

const uint8_t *test_edition_page(struct test_edition *e, uint64_t number) {
    const struct omq_row *row = omq_page_copy_row(e->copy, number);
    OMQ_ASSERT(row);
    return row->page;
}
