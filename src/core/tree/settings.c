#include "core/tree/settings.h"

#define FIELD(name) offsetof(struct omq_tree_settings, name)

static const char *const paces[] = {"steady", "eager", NULL};
static const char *const disguises[] = {"eager", "always", NULL};

const struct omq_config_key omq_tree_keys[] = {
    {"pace", OMQ_CONFIG_CHOICE, FIELD(pace), "steady",
     "steady sends one padded cell on every link at every tick; eager sends at once.",
     .choices = paces},
    {"rate", OMQ_CONFIG_NUMBER, FIELD(rate), "2", "Ticks a second, under steady.", .min = 0.2,
     .max = 100},
    {"cell", OMQ_CONFIG_SIZE, FIELD(cell), "2048", "The size of everything sent on a link.",
     .min = OMQ_TREE_MIN_CELL, .max = OMQ_TREE_MAX_CELL},
    {"neighbours", OMQ_CONFIG_COUNT, FIELD(neighbours), "3",
     "The fewest links to keep. Up to three times as many are accepted, and at most 20.", .min = 2,
     .max = OMQ_TREE_MAX_NEIGHBOURS},
    {"decoy", OMQ_CONFIG_NUMBER, FIELD(decoy), "0.8",
     "The chance that a subscription's walk to its decoy goes on; 0 floods from the subscriber.",
     .max = 0.95},
    {"cover", OMQ_CONFIG_NUMBER, FIELD(cover), "0.1",
     "The chance that a node on a path recruits each neighbour as cover; 0 for none.", .max = 0.5},
    {"shell", OMQ_CONFIG_DURATION, FIELD(shell), "1m",
     "The mean time between a node's offers to swap places on a path; 0 for no shell game.",
     .max = OMQ_DAY},
    {"disguise", OMQ_CONFIG_CHOICE, FIELD(disguise), "eager",
     "When cover and shell apply: only under the eager pace, or always.", .choices = disguises},
    {"publish_walk", OMQ_CONFIG_NUMBER, FIELD(publish_walk), "0.6",
     "The chance that an event's walk goes on; 0 ends it at the publisher's neighbour.",
     .max = 0.95},
    {"order_wait", OMQ_CONFIG_DURATION, FIELD(order_wait), "30s",
     "How long an event waits for a missing earlier one of its topic.", .max = 2 * OMQ_MINUTE},
    {"timeout", OMQ_CONFIG_DURATION, FIELD(timeout), "20s",
     "How long a link may be silent before it counts as lost.", .min = 10 * OMQ_SECOND,
     .max = 40 * OMQ_SECOND},
    {0},
};
