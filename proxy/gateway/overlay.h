/* overlay.h - a space's keys, as the links of tree mode need them. */
#ifndef OMQ_PROXY_GATEWAY_OVERLAY_H
#define OMQ_PROXY_GATEWAY_OVERLAY_H

#include "space/space.h"
#include "tree/auth/auth.h"

/* Borrows the space, and follows its changes. */
struct omq_auth_keys omq_overlay_keys(struct omq_space *space);

#endif
