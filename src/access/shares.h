/* shares.h - an invite or a grant split into lines, any K of which give it back. */
#pragma once

#include "base/buf.h"
#include "base/rng.h"

#define OMQ_SHARE_LINE "omq-share"

/* Appends the shares of a line of ours, each with a line end. `split` is "K/N". */
OMQ_MUST_USE enum omq_err omq_shares_split(struct omq_buf *out, struct omq_bytes line,
                                           const char *split, struct omq_rng rng,
                                           struct omq_diag *diag);
/* Appends the line that pasted shares come to. They may be in any order, repeated, wrapped, and
 * have other lines between them. */
OMQ_MUST_USE enum omq_err omq_shares_combine(struct omq_buf *line, struct omq_bytes text,
                                             struct omq_diag *diag);
