/* join.h - joining a space by an invite, a grant, or the shares of either. */
#pragma once

#include "space/space.h"

/* Reads what a person pasted. `identity` is the one made for this alias, or NULL. A grant's chain
 * must hold at `now`, in seconds. */
OMQ_MUST_USE enum omq_err omq_join(struct omq_space **out, struct omq_bytes text,
                                   const uint8_t *identity, uint64_t now, struct omq_diag *diag);

/* Adds the certificates of a further grant to the same space, and its keys of generations held. */
OMQ_MUST_USE enum omq_err omq_join_merge(struct omq_space *space, const struct omq_space *grant,
                                         uint64_t now, struct omq_diag *diag);
