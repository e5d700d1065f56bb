/* stripes.h - the tables of older pages, built from a copy when they are read. Times never step. */
#pragma once

#include "mixnet/pages/copy.h"

/* Five for each class in a round, and a few of the round before. */
#define OMQ_CACHED_STRIPES 12

/* A zeroed struct is empty. */
struct omq_stripes {
    struct omq_stripe {
        bool used;
        uint64_t index, stripes, resets, commits;
        struct omq_page_table *table;
        omq_time used_at;
    } cached[OMQ_CACHED_STRIPES];
};

/* A stripe of one of the copy's views, or its OMQ_RECENT_TABLE. A page that the copy lacks is a row
 * of zeros. Hold the table to keep it past the next call. */
struct omq_page_table *omq_stripes_get(struct omq_stripes *s, struct omq_page_copy *copy,
                                       const struct omq_page_view *view, uint64_t index,
                                       omq_time now);
/* Releases those that were last used before a time. */
void omq_stripes_expire(struct omq_stripes *s, omq_time before);
