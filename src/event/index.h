/* index.h - finds the subscriptions that an event matches, by hash lookup of its tokens. */
#pragma once

#include "base/rng.h"
#include "event/query.h"

struct omq_index;
struct omq_index_entry;

/* `rng` keys the hash table, since peers choose the tokens. */
struct omq_index *omq_index_new(struct omq_rng rng);
void omq_index_free(struct omq_index *index); /* frees its entries too; accepts NULL */

/* Copies the query. `owner` is what a match reports. */
struct omq_index_entry *omq_index_add(struct omq_index *index, const struct omq_query *query,
                                      void *owner);
void omq_index_remove(struct omq_index *index, struct omq_index_entry *entry);
/* About how much memory the entry takes, if it shares no token with another. */
size_t omq_index_entry_size(const struct omq_index_entry *entry);

/* Calls `found` once for each entry that matches. It must not change the index. */
void omq_index_match(struct omq_index *index, const struct omq_event *event,
                     void (*found)(void *ctx, void *owner), void *ctx);
/* Tests one entry, for backfill. */
bool omq_index_entry_matches(const struct omq_index_entry *entry, const struct omq_event *event);
