/* saved.h - what the pager stores beside its pages, so that an edition outlasts a restart.
 *
 *   table 16, key 0        version:u8 | the fields of the mark, each a u64
 *   table 17, a feed's row space[16] | generation:u32 | token:u64 | key[32] | flags:u8
 *                          | page_flags:u8 | time:u32 | until:u32 | registration:u64 | written:u64
 *                          | position:u64 | last_page:u64 | digest:u64 | grown:u64
 *                          | snapshot_position:u64 | snapshot_page:u64 | snapshot_pages:u64
 *   table 18, page number  row:u64 | snapshot:u8 | position:u64 | time:u32
 */
#pragma once

#include "mixnet/matcher/pages/edition.h"

void omq_saved_put_mark(const struct omq_edition *e);
/* Without a mark, nothing else is loaded. */
void omq_saved_erase_mark(const struct omq_edition *e);
void omq_saved_put_feed(const struct omq_edition *e, const struct omq_paged_feed *feed);
void omq_saved_put_note(const struct omq_edition *e, uint64_t number);
void omq_saved_erase_notes(const struct omq_edition *e, uint64_t from, uint64_t to);
/* Forgets a feed, in the store too, if it is unused. */
void omq_saved_release(struct omq_edition *e, struct omq_paged_feed *feed);
/* Erases the pages too. */
void omq_saved_erase_all(struct omq_page_store store);

/* False if there is none, or it is of another version. */
bool omq_saved_get_mark(struct omq_edition *e);
/* Then loads the feeds and notes. False if they are damaged, or do not fit the pages. */
bool omq_saved_load(struct omq_edition *e);
