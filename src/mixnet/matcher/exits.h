/* exits.h - a matcher's routing checks. It takes requests only from its exits, which are the last
 * mixes of the cascades that it serves. */
#pragma once

#include "directory/directory.h"
#include "mixnet/mix/hop.h"

struct omq_exits {
    struct omq_buf ids; /* the caller frees it */
    /* The plan has other matchers, and this one does not share their store. Serving would split the
     * log in two, so it has no exits. */
    bool would_fork;
};

/* `me` is one of the directory's nodes, or NULL. */
struct omq_exits omq_exits_find(const struct omq_directory *directory, const struct omq_plan *plan,
                                const struct omq_node *me, bool shares_store);
bool omq_exits_have(const struct omq_exits *exits, const uint8_t id[static OMQ_ID_LEN]);
/* Whether an opened request asks for its reply by another exit than the one that it came by. That
 * must be refused, or one cascade's gateways could load another. */
bool omq_exits_is_crossing(const struct omq_origin *from, struct omq_bytes packet);
