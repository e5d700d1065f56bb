/* set.h - a set of byte strings that remembers their order. A zeroed struct is empty. */
#ifndef OMQ_BROKER_SET_H
#define OMQ_BROKER_SET_H

#include "base/mem.h"

struct omq_set {
    struct omq_set_item *items;
};

bool omq_set_has(const struct omq_set *set, struct omq_bytes key);
/* Copies the key. False if it was there already. */
bool omq_set_add(struct omq_set *set, struct omq_bytes key);
/* Removes all but the newest `keep`. */
void omq_set_trim(struct omq_set *set, size_t keep);

#endif
