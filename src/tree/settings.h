/* settings.h - the [tree] section of the config. docs/tree-anonymity.md derives the defaults. */
#pragma once

#include "event/params.h"

#define OMQ_TREE_MIN_CELL ((size_t)512)
#define OMQ_TREE_MAX_CELL ((size_t)16384)
#define OMQ_TREE_MAX_NEIGHBOURS 20

enum omq_tree_disguise { OMQ_DISGUISE_EAGER, OMQ_DISGUISE_ALWAYS };

struct omq_tree_settings {
    enum omq_pace pace;
    double rate;
    uint64_t cell;
    uint64_t neighbours;
    double decoy;
    double cover;
    omq_time shell;
    enum omq_tree_disguise disguise;
    double publish_walk;
    omq_time order_wait;
    omq_time timeout;
};

extern const struct omq_config_key omq_tree_keys[];
extern const char *const omq_tree_disguises[];

#define OMQ_TREE_FIELD(name) offsetof(struct omq_tree_settings, name)

/* Every row but `pace` and `rate`, which the lab has in another section. */
/* clang-format off */
#define OMQ_TREE_SHARED_KEYS \
    {"cell", OMQ_CONFIG_SIZE, OMQ_TREE_FIELD(cell), "2048", "The size of everything sent on a link.", \
     .min = OMQ_TREE_MIN_CELL, .max = OMQ_TREE_MAX_CELL}, \
    {"neighbours", OMQ_CONFIG_COUNT, OMQ_TREE_FIELD(neighbours), "3", \
     "The fewest links to keep. Up to three times as many are accepted, and at most 20.", .min = 2, \
     .max = OMQ_TREE_MAX_NEIGHBOURS}, \
    {"decoy", OMQ_CONFIG_NUMBER, OMQ_TREE_FIELD(decoy), "0.8", \
     "The chance that a subscription's walk to its decoy goes on; 0 floods from the subscriber.", \
     .max = 0.95}, \
    {"cover", OMQ_CONFIG_NUMBER, OMQ_TREE_FIELD(cover), "0.1", \
     "The chance that a node on a path recruits each neighbour as cover; 0 for none.", .max = 0.5}, \
    {"shell", OMQ_CONFIG_DURATION, OMQ_TREE_FIELD(shell), "1m", \
     "The mean time between a node's offers to swap places on a path; 0 for no shell game.", \
     .max = OMQ_DAY}, \
    {"disguise", OMQ_CONFIG_CHOICE, OMQ_TREE_FIELD(disguise), "eager", \
     "When cover and shell apply: only under the eager pace, or always.", .choices = omq_tree_disguises}, \
    {"publish_walk", OMQ_CONFIG_NUMBER, OMQ_TREE_FIELD(publish_walk), "0.6", \
     "The chance that an event's walk goes on; 0 ends it at the publisher's neighbour.", \
     .max = 0.95}, \
    {"order_wait", OMQ_CONFIG_DURATION, OMQ_TREE_FIELD(order_wait), "30s", \
     "How long an event waits for a missing earlier one of its topic.", .max = 2 * OMQ_MINUTE}, \
    {"timeout", OMQ_CONFIG_DURATION, OMQ_TREE_FIELD(timeout), "20s", \
     "How long a link may be silent before it counts as lost.", .min = 10 * OMQ_SECOND, \
     .max = 40 * OMQ_SECOND}
/* clang-format on */
