/* sqlite.h - one matcher's log and retained values, in a SQLite file in the node's directory. */
#pragma once

#include "mixnet/matcher/store/backend.h"

#define OMQ_SQLITE_STORE_FILE "log.db"

OMQ_MUST_USE enum omq_err omq_sqlite_store_open(struct omq_store_backend *out,
                                                const struct omq_store_options *options,
                                                struct omq_diag *diag);
