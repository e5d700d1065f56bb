/* auth_links.h - the proofs on each link, and the cells that carry them. */
#pragma once

#include "tree/auth/auth_state.h"

/* Admits, holds or releases each link, as the key that is now demanded calls for. */
void omq_auth_links_check(struct omq_auth *a);
void omq_auth_links_work(struct omq_auth *a);
omq_time omq_auth_links_deadline(const struct omq_auth *a);
