/* copy.h - a node's copy of an edition: its catalogue, its pages and its latest bulletins.
 * A matcher's pager writes to it, and a mix's follower. It uses the store's tables below 16. */
#pragma once

#include "mixnet/pages/bulletin.h"
#include "mixnet/pages/store.h"
#include "mixnet/pages/table.h"

struct omq_page_copy;

/* Loads what the store has. If that is damaged, the copy is empty. */
struct omq_page_copy *omq_page_copy_new(struct omq_page_store store);
void omq_page_copy_free(struct omq_page_copy *c); /* accepts NULL */

/* With the pages that have been put since the last commit. Only hash it. */
struct omq_catalogue *omq_page_copy_catalogue(struct omq_page_copy *c);
/* The last that was committed, in this run or an earlier one, or NULL. */
const struct omq_bulletin *omq_page_copy_bulletin(const struct omq_page_copy *c);

/* Erases everything, and starts an edition at page 0. */
void omq_page_copy_reset(struct omq_page_copy *c, uint64_t edition);
/* The next page, or a later version of one in the recent table. */
void omq_page_copy_put(struct omq_page_copy *c, uint64_t number, uint16_t tag,
                       const uint8_t page[static OMQ_PAGE_LEN]);
/* Makes a signed bulletin the latest, and erases the pages before its first. False, committing
 * nothing, if it does not fit the catalogue. A copy that is loaded again is as it was at a commit,
 * if the puts before that were made in the same callback of the event loop. */
bool omq_page_copy_commit(struct omq_page_copy *c, struct omq_bytes bulletin, omq_time now);
/* Has it store no bulletin that changes no page. It may then be loaded with an earlier one. */
void omq_page_copy_skip_idle(struct omq_page_copy *c);

/* For a follower, which may learn of a page before it has it. */

/* As omq_page_copy_reset, but the next page is the first of the block that has `from`. */
void omq_page_copy_reset_at(struct omq_page_copy *c, uint64_t edition, uint64_t from);
/* As omq_catalogue_set, but it raises only a page of the recent table, or a view's stripes could
 * change. A page that this lists or raises is missing until it is filled. */
bool omq_page_copy_list(struct omq_page_copy *c, uint64_t number, struct omq_listing listing);
/* False unless that page is missing, and this is its listed version. */
bool omq_page_copy_fill(struct omq_page_copy *c, uint64_t number,
                        const uint8_t page[static OMQ_PAGE_LEN]);
/* Stores which pages were filled. A commit does that too. */
void omq_page_copy_save(struct omq_page_copy *c);
bool omq_page_copy_has(const struct omq_page_copy *c, uint64_t number);
/* Finds the newest missing page before a number. */
bool omq_page_copy_find_missing(const struct omq_page_copy *c, uint64_t before, uint64_t *number);
/* NULL if it is not in the store. It lasts until the next call to the copy or its store. */
const struct omq_row *omq_page_copy_row(struct omq_page_copy *c, uint64_t number);

struct omq_page_counts {
    uint64_t held, missing;
};
struct omq_page_counts omq_page_copy_counts(const struct omq_page_copy *c);
size_t omq_page_copy_backlog(const struct omq_page_copy *c); /* of its store */

/* The copy as it was at one commit. */
struct omq_page_view {
    struct omq_bulletin bulletin;
    uint8_t bytes[OMQ_BULLETIN_LEN]; /* of the bulletin, as signed */
    struct omq_page_table *recent;
    uint64_t resets, commits; /* of the copy until then; no commits for a view that was loaded */
    omq_time committed_at;
    size_t filled; /* recent rows since the view before */
};

/* Has it keep each view, and its pages, for so long after the next. At first it keeps only one. */
void omq_page_copy_keep(struct omq_page_copy *c, omq_time duration);
/* Both give NULL if there is none. A view lasts until the next commit or reset. The latest is NULL
 * also while the catalogue has changes that are not committed. */
const struct omq_page_view *omq_page_copy_latest(const struct omq_page_copy *c);
const struct omq_page_view *omq_page_copy_view(const struct omq_page_copy *c, uint64_t edition,
                                               uint64_t serial);

/* Makes `to` a copy of a view that outlasts it. NULL releases it, and leaves it zeroed. */
void omq_page_view_assign(struct omq_page_view *to, const struct omq_page_view *from);
/* Whether it was committed in this run, and at most so long ago. */
bool omq_page_view_is_within(const struct omq_page_view *view, omq_time age, omq_time now);
/* The first page of its recent table. */
uint64_t omq_page_view_recent_from(const struct omq_page_view *view);
/* The changes from an earlier view, with no reset since, to the latest. They last until the next
 * call. */
struct omq_page_changes omq_page_copy_changes(struct omq_page_copy *c,
                                              const struct omq_page_view *since);
