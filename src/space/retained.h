/* retained.h - who may replace a retained value, where no matcher checks the retain key. */
#pragma once

#include "event/event.h"
#include "space/space.h"

/* For tree mode. False if this member can tell that `offered` is forged; or if it has verified the
 * value `held` in the slot, which may be NULL, and `offered` is not a later one of that topic. */
bool omq_space_may_replace(struct omq_space *space, const struct omq_event *held,
                           const struct omq_event *offered);
/* False if this member has verified `source`, and `move` is not a value of the same topic. */
bool omq_space_may_move(struct omq_space *space, const struct omq_event *source,
                        const struct omq_event *move);
/* Appends our own retained event with its clock signed, so that no member can offer an old value
 * as a new one. The clock is first raised above that of `held`, which may be NULL. False, with
 * nothing done, where values need no stamp. */
bool omq_space_stamp(struct omq_buf *out, struct omq_space *space, const struct omq_event *event,
                     const struct omq_event *held, uint64_t *clock);
/* For our own retained event that is sent again after a rotation: whether a later value replaced it
 * before that rotation. `find` gives what a slot holds, or NULL. */
bool omq_space_is_outdated(struct omq_space *space, const struct omq_event *event,
                           const struct omq_event *(*find)(void *ctx, const uint8_t *slot),
                           void *ctx);
