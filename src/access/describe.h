/* describe.h - certificates and rights in words. */
#pragma once

#include "access/rights.h"

/* "read a/#; publish and read b/#" */
void omq_describe_rights(struct omq_buf *out, const struct omq_rights *rights);
/* What this member may do at `now`, in seconds, and each certificate and limit that it knows. */
OMQ_MUST_USE enum omq_err omq_describe_space(struct omq_buf *out, const struct omq_space *space,
                                             uint64_t now, struct omq_diag *diag);
