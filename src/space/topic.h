/* topic.h - MQTT topic names and topic filters. */
#pragma once

#include "base/mem.h"

#define OMQ_TOPIC_MAX_LEN ((size_t)65535)
#define OMQ_TOPIC_MAX_LEVELS 128

/* Both give OMQ_ERR_MALFORMED for what MQTT forbids (empty, not UTF-8, U+0000, a misplaced
 * wildcard) and OMQ_ERR_LIMIT past the limits above. The diag never repeats the text. */
OMQ_MUST_USE enum omq_err omq_topic_check(struct omq_bytes topic, struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_topic_check_filter(struct omq_bytes filter, struct omq_diag *diag);

/* Both have been checked. A filter that starts with a wildcard matches no topic that starts
 * with "$". */
bool omq_topic_matches(struct omq_bytes filter, struct omq_bytes topic);

/* Walks the levels of a topic or filter: `struct omq_levels walk = {.rest = topic};` */
struct omq_levels {
    struct omq_bytes rest;
    bool done;
};
bool omq_levels_next(struct omq_levels *walk, struct omq_bytes *level);

/* A place in the topic tree, which stands for `text`/#. Depth 0 is the root; it differs from
 * depth 1 with empty text, which is the filter "/#". */
struct omq_prefix {
    struct omq_bytes text;
    size_t depth;
};
/* The levels of a checked topic or filter that come before its first wildcard. */
struct omq_prefix omq_prefix_of(struct omq_bytes filter);
/* True if `inner` is `outer` or lies below it. */
bool omq_prefix_covers(struct omq_prefix outer, struct omq_prefix inner);
