/* overlay.h - a space's keys, as the links of tree mode need them. */
#pragma once

#include "space/space.h"
#include "tree/auth/auth.h"

/* Borrows the space, and follows its changes. */
struct omq_auth_keys omq_overlay_keys(struct omq_space *space);
