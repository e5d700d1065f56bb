/* limits.h - the name and the limits of mix mode's links. docs/spec/links.md describes them. */
#pragma once

#include "base/mem.h"
#include "base/time.h"

#define OMQ_MIX_PROTOCOL "omq-mix/3"
#define OMQ_MIX_LINK_SILENCE (45 * OMQ_SECOND)
/* Unsent bytes on one connection past which frames are dropped. */
#define OMQ_MIX_LINK_QUEUE (4 * OMQ_MIB)
/* Once all of a node's incoming links have this much unsent, a gateway's gets the short queue. */
#define OMQ_LINK_LISTENER_QUEUE (128 * OMQ_MIB)
#define OMQ_GATEWAY_SHORT_QUEUE (32 * OMQ_KIB)
