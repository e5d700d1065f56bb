/* admin.h - how commands talk to a running daemon: over a unix socket in its directory, one byte
 * of request and then a JSON reply. */
#ifndef OMQ_MIX_ADMIN_H
#define OMQ_MIX_ADMIN_H

#include <jansson.h>

#include "base/err.h"

struct event_base;

enum omq_admin_request { OMQ_ADMIN_STATUS = 's', OMQ_ADMIN_RELOAD = 'r' };

/* Returns the reply, which the caller releases. */
typedef json_t *omq_admin_fn(void *ctx, enum omq_admin_request request);

struct omq_admin;

OMQ_MUST_USE enum omq_err omq_admin_new(struct omq_admin **out, struct event_base *base,
                                        const char *dir, omq_admin_fn *answer, void *ctx,
                                        struct omq_diag *diag);
void omq_admin_free(struct omq_admin *admin); /* accepts NULL */

/* Blocks until the reply comes. OMQ_ERR_NOT_FOUND if no daemon runs on the directory. */
OMQ_MUST_USE enum omq_err omq_admin_ask(json_t **reply, const char *dir,
                                        enum omq_admin_request request, struct omq_diag *diag);

#endif
