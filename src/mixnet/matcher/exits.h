/* exits.h - a matcher's routing checks. It takes requests only from its exits, which are the last
 * mixes of the cascades that it serves. */
#pragma once

#include "directory/directory.h"

struct omq_exits {
    struct omq_buf ids;
    struct omq_buf places; /* a byte for each */
    /* The plan has other matchers, and this one does not share their store. Serving would split the
     * log in two, so it has no exits. */
    bool would_fork;
};

/* `me` is one of the directory's nodes, or NULL. */
struct omq_exits omq_exits_find(const struct omq_directory *directory, const struct omq_plan *plan,
                                const struct omq_node *me, bool shares_store);
bool omq_exits_have(const struct omq_exits *exits, const uint8_t id[static OMQ_ID_LEN]);
/* This matcher's place in the list of that exit's cascade, which it must have. */
size_t omq_exits_place(const struct omq_exits *exits, const uint8_t id[static OMQ_ID_LEN]);
void omq_exits_free(struct omq_exits *exits);
