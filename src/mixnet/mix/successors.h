/* successors.h - the node to which a mix sends its requests. The last mix chooses among the
 * cascade's matchers: if gateways chose, one could be steered to a matcher of its own, and be
 * recognised there past an honest mix. It keeps to one while that answers, since pages and
 * mailboxes live there. */
#pragma once

#include "directory/directory.h"

/* A zeroed struct has none. */
struct omq_successors {
    uint8_t ids[OMQ_CASCADE_MAX_MATCHERS][OMQ_ID_LEN];
    bool linked[OMQ_CASCADE_MAX_MATCHERS];
    size_t count, chosen;
    omq_time unanswered_since; /* or 0 */
};

/* Keeps what it knows of those that stay. */
void omq_successors_set(struct omq_successors *s, const struct omq_node *const *nodes,
                        size_t count);
void omq_successors_set_linked(struct omq_successors *s, const uint8_t id[static OMQ_ID_LEN],
                               bool linked);
/* Call as a request leaves, and as a reply comes. */
void omq_successors_note_sent(struct omq_successors *s, omq_time now);
void omq_successors_note_reply(struct omq_successors *s, const uint8_t id[static OMQ_ID_LEN]);
/* Moves `chosen` on if that node has no link, or has not answered for too long. */
void omq_successors_review(struct omq_successors *s, omq_time now);
