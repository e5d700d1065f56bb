#include "store/backend.h"

#include "store/sqlite.h"

const struct omq_config_key omq_store_keys[] = {
    {"store", OMQ_CONFIG_CHOICE, offsetof(struct omq_store_config, kind), "sqlite",
     "where the log and the retained values are kept",
     .choices = (const char *const[]){"sqlite", NULL}},
    {0},
};

enum omq_err omq_store_open(struct omq_store_backend *out, const struct omq_store_options *options,
                            struct omq_diag *diag) {
    return omq_sqlite_store_open(out, options, diag);
}
