/* settings.h - the [tree] section of a gateway's config. docs/tree-mode.md derives the defaults. */
#ifndef OMQ_CORE_TREE_SETTINGS_H
#define OMQ_CORE_TREE_SETTINGS_H

#include "wire/params.h"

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

#endif
