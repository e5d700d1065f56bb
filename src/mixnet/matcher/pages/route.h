/* route.h - turns the log's records into the entries of the feeds that they belong to. */
#pragma once

#include "mixnet/matcher/pages/edition.h"

/* What a retained value adds to a digest. */
uint64_t omq_route_digest(const struct omq_log_record *value);
/* Whether an event of its space belongs to a feed. */
bool omq_route_belongs(const struct omq_paged_feed *feed, const struct omq_event *event);
/* Counts a value that was there when the pager started. */
void omq_route_count(struct omq_edition *e, const struct omq_log_record *value);

/* A value has filled its slot or left it, on account of the next record. */
void omq_route_value(struct omq_edition *e, const struct omq_log_record *value, bool added);
/* That record, once it has been applied to the retained values. */
void omq_route_record(struct omq_edition *e, const struct omq_log_record *record,
                      const struct omq_event *event);

/* Each routes some of the records that were logged earlier, within the edition's `work`: the first
 * for every feed while the pager is replaying, and the second for a query that is behind, until it
 * has a page to write. The second is false if it got nowhere. */
void omq_route_replay(struct omq_edition *e);
bool omq_route_backfill(struct omq_edition *e, struct omq_paged_feed *feed);
/* Whether backfill waits for memory. */
bool omq_route_is_full(const struct omq_edition *e);
