#include "tree/settings.h"

const char *const omq_tree_disguises[] = {"eager", "always", NULL};

const struct omq_config_key omq_tree_keys[] = {
    {"pace", OMQ_CONFIG_CHOICE, OMQ_TREE_FIELD(pace), "steady",
     "steady sends one padded cell on every link at every tick; eager sends at once.",
     .choices = omq_paces},
    {"rate", OMQ_CONFIG_NUMBER, OMQ_TREE_FIELD(rate), "2", "Ticks a second, under steady.",
     .min = 0.2, .max = 100},
    OMQ_TREE_SHARED_KEYS,
    {0},
};
