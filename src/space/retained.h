/* retained.h - who may replace a retained value, where no matcher checks the retain key. */
#ifndef OMQ_SPACE_RETAINED_H
#define OMQ_SPACE_RETAINED_H

#include "space/space.h"
#include "wire/event.h"

/* For tree mode. False if this member can tell that `offered` is forged; or if it has verified the
 * value `held` in the slot, which may be NULL, and `offered` is not a later one of that topic. */
bool omq_space_may_replace(struct omq_space *space, const struct omq_event *held,
                           const struct omq_event *offered);
/* False if this member has verified `source`, and `move` is not a value of the same topic. */
bool omq_space_may_move(struct omq_space *space, const struct omq_event *source,
                        const struct omq_event *move);

#endif
