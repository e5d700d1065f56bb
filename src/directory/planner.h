/* planner.h - decides what the next document says. It does no I/O.
 *
 * Cascades that are in force stay as they are, since each change of cascade tells an observer
 * something. A change starts two epochs ahead, by when every client has fetched it. */
#pragma once

#include "directory/document.h"

#define OMQ_PLANNER_NOTICE 2 /* epochs */

struct omq_planner_input {
    const struct omq_directory *previous; /* or NULL */
    /* The registered nodes that have uploaded keys, in the order of registration. */
    const struct omq_node *nodes;
    size_t node_count;
    /* Some registered node has not. The first plan waits for it, since that plan starts at once. */
    bool incomplete;
    struct omq_params params;
    omq_time now;
};

/* The result has the previous serial number and no hash. Release it with omq_document_free. */
struct omq_directory *omq_planner_compose(const struct omq_planner_input *input);
