/* published.h - the document that a directory last signed, as it is kept on disk and served. */
#pragma once

#include "directory/document.h"

#define OMQ_PUBLISHED_FILE "document"

/* Counted, so that downloads share one copy, which outlives its replacement. */
struct omq_published {
    size_t holders;
    struct omq_buf bytes;
    struct omq_directory *directory;
};

/* Leaves *out NULL, and succeeds, if nothing has been published yet. */
OMQ_MUST_USE enum omq_err omq_published_load(struct omq_published **out, const char *dir,
                                             const uint8_t network_key[static OMQ_SIGN_KEY_LEN],
                                             struct omq_diag *diag);
/* Refuses parameters that the network cannot change to. Accepts NULL. */
OMQ_MUST_USE enum omq_err omq_published_check(const struct omq_published *published,
                                              const struct omq_params *params,
                                              struct omq_diag *diag);
/* Takes over the directory. Unless it says the same as *current, signs it under a higher serial
 * number, stores it, and replaces *current. */
OMQ_MUST_USE enum omq_err omq_published_update(struct omq_published **current,
                                               struct omq_directory *directory, const char *dir,
                                               const uint8_t seed[static OMQ_SIGN_KEY_LEN],
                                               omq_time now, struct omq_diag *diag);
void omq_published_release(struct omq_published *published); /* accepts NULL */
