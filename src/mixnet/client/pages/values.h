/* values.h - a feed's retained values, from its latest snapshot and its entries since. */
#pragma once

#include "mixnet/client/pages/scan.h"

struct omq_values;

/* Borrows the list, and loads what the cache has. */
struct omq_values *omq_values_new(struct omq_page_list *feed);
void omq_values_free(struct omq_values *v); /* accepts NULL */
/* The feed's list has been cleared. */
void omq_values_restart(struct omq_values *v);
/* The feed has missed entries, so they are to be read afresh. */
void omq_values_discard(struct omq_values *v);

/* Applies a bounded number of entries, and none past `cursor`. True if it applied any. */
bool omq_values_work(struct omq_values *v, uint64_t cursor);
bool omq_values_choose(struct omq_values *v, struct omq_page_choice *choice);
void omq_values_take(struct omq_values *v, uint64_t number, const uint8_t *sealed);

/* False until it has first had them all. Otherwise they are as they were at `position`. */
bool omq_values_position(const struct omq_values *v, uint64_t *position);
/* False if some were left out for want of room. */
bool omq_values_are_whole(const struct omq_values *v);
/* The match with the least position after `*position`, which it moves there; or NULL. */
const struct omq_event *omq_values_next(const struct omq_values *v, const struct omq_query *query,
                                        uint64_t *position);
