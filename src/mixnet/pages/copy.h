/* copy.h - a node's copy of an edition: its catalogue, its pages and its latest bulletins.
 * A matcher's pager writes to it, and a mix's follower. It uses the store's tables below 16. */
#pragma once

#include "mixnet/pages/bulletin.h"
#include "mixnet/pages/store.h"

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
