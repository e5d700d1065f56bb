/* value_index.h - finds the stored events that a query matches, in the order of their positions.
 *
 * Finding all of a query's matches takes about as many steps as its rarest clause has events. The
 * index takes about 20 bytes for each token of each event. */
#pragma once

#include "event/query.h"

struct omq_value_index;

struct omq_value_index *omq_value_index_new(void);
void omq_value_index_free(struct omq_value_index *index); /* accepts NULL */

/* The event is borrowed until it is removed. Positions are unique, and may come in any order.
 * `owner` is not NULL. */
void omq_value_index_add(struct omq_value_index *index, const struct omq_event *event,
                         uint64_t position, void *owner);
void omq_value_index_remove(struct omq_value_index *index, const struct omq_event *event,
                            uint64_t position);

/* The owner of the match with the least position after `after`, or NULL. */
void *omq_value_index_next(const struct omq_value_index *index, const struct omq_query *query,
                           uint64_t after);
/* One bounded step of that search, which adds the tokens that it looked up to `work`. It moves
 * `after` to the match that it returns, or else past what cannot match: to UINT64_MAX at the end.
 */
void *omq_value_index_step(const struct omq_value_index *index, const struct omq_query *query,
                           uint64_t *after, size_t *work);
