/* writer.h - cuts a feed's entries, and its snapshots, into signed pages. */
#pragma once

#include "mixnet/matcher/pages/edition.h"

/* Each changes exactly one page. The first lets the feed's last page grow, or adds one. */
void omq_page_writer_write_feed(struct omq_edition *e, struct omq_paged_feed *feed);
void omq_page_writer_write_snapshot(struct omq_edition *e, struct omq_paged_feed *feed);
/* Starts the snapshot that a feed wants. False if it has to wait. */
bool omq_page_writer_start_snapshot(struct omq_edition *e, struct omq_paged_feed *feed);
