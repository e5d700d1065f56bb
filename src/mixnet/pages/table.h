/* table.h - the 4,096 rows that a private read addresses.
 *
 * A table is counted by reference, and is copied when it is changed while it is shared. Copies
 * share their unchanged rows, so one costs little. All calls are for one thread, but the rows of a
 * table that is held may be read on any. NULL is a table of zeros. */
#pragma once

#include "mixnet/pages/read.h"

/* As it is stored. */
struct omq_row {
    uint8_t hash[OMQ_HASH_LEN]; /* of the page */
    uint8_t page[OMQ_PAGE_LEN];
};

struct omq_page_table;

struct omq_page_table *omq_page_table_hold(struct omq_page_table *t);
void omq_page_table_release(struct omq_page_table *t);

/* Copies a page into a row, or with NULL empties that. */
void omq_page_table_set(struct omq_page_table **t, size_t index, uint64_t number,
                        const struct omq_row *row);
/* NULL unless that row has that page. */
const struct omq_row *omq_page_table_get(const struct omq_page_table *t, size_t index,
                                         uint64_t number);
bool omq_page_table_is_empty_at(const struct omq_page_table *t, size_t index);
/* The first row from `index` on that may have been set in one and not in the other, or
 * OMQ_TABLE_ROWS. */
size_t omq_page_table_next_change(const struct omq_page_table *a, const struct omq_page_table *b,
                                  size_t index);

/* Covers every byte of every row, and its place. */
void omq_page_table_hash(uint8_t out[static OMQ_HASH_LEN], struct omq_page_table *t);
/* A scan of the table, with no vectors yet. It lasts while the table is held and unchanged. */
struct omq_xor_scan omq_page_table_scan(struct omq_page_table *t);
