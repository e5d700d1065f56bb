/* edition.h - a stand-in for a matcher's pager: a copy whose pages the test adds, grows and trims
 * at will, and its leader. Nothing is sealed, and bulletins have the null suite's signature. */
#pragma once

#include "mixnet/pages/leader.h"

struct test_edition {
    uint8_t salt; /* the test's: it gives the pages that are written from now on other bytes */
    struct omq_page_store store;
    struct omq_page_copy *copy;
    struct omq_leader *leader;
    struct omq_bulletin bulletin; /* the last */
};

void test_edition_init(struct test_edition *e, uint64_t id);
void test_edition_free(struct test_edition *e);
/* Starts an edition at page 0 and serial 1, which may have the id of the last. */
void test_edition_reset(struct test_edition *e, uint64_t id);

void test_edition_add(struct test_edition *e, size_t pages);
/* Raises the version of a page. */
void test_edition_grow(struct test_edition *e, uint64_t number);
/* Signs a bulletin that has the pages from `first` on. */
void test_edition_commit(struct test_edition *e, uint64_t first, omq_time now);
/* It lasts until the next call. */
const uint8_t *test_edition_page(struct test_edition *e, uint64_t number);
