/* frame.h - the frames of mix mode's links. docs/spec/links.md describes them. */
#pragma once

#include "base/mem.h"
#include "base/time.h"

#define OMQ_MIX_PROTOCOL "omq-mix/1"
#define OMQ_PING_INTERVAL (10 * OMQ_SECOND)
#define OMQ_MIX_LINK_SILENCE (45 * OMQ_SECOND)
/* Unsent bytes past which packets are dropped. */
#define OMQ_GATEWAY_QUEUE (4 * OMQ_MIB)
#define OMQ_NODE_QUEUE (64 * OMQ_MIB)
/* Once all of a node's incoming links have this much unsent, a gateway's gets the short queue. */
#define OMQ_LINK_LISTENER_QUEUE (128 * OMQ_MIB)
#define OMQ_GATEWAY_SHORT_QUEUE (32 * OMQ_KIB)

enum omq_frame_type {
    OMQ_FRAME_HELLO = 1, /* dialler: a gateway's random link id; empty from a node */
    OMQ_FRAME_WELCOME,   /* listener: empty */
    OMQ_FRAME_NO_ROOM,   /* listener: empty, and the link closes */
    OMQ_FRAME_PACKET,    /* either: one Sphinx packet */
    OMQ_FRAME_PING,      /* dialler: empty */
    OMQ_FRAME_PONG,      /* listener: its clock, u64 nanoseconds since 1970; then its crowd, u8 */
};
