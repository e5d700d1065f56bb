/* pin.h - holds a mix to one bulletin for all reads of a round and class, so that no gateway can be
 * shown events of its own. */
#pragma once

#include "mixnet/pages/copy.h"

/* A zeroed struct has no bulletin yet. */
struct omq_pin {
    uint64_t serial, commits;
    uint8_t bulletin[OMQ_BULLETIN_LEN];
};

/* Whether a view may be used. The first that is offered stays the only one, even if the same
 * bulletin comes again, since it may then come with other pages. */
bool omq_pin_admits(struct omq_pin *pin, const struct omq_page_view *view);
