/* hop.h - what mixes and matchers share: the checks on each packet.
 *
 * Opening a packet takes two steps, so that the costly one can run on worker threads: each thread
 * unwraps with its own key ring (packet_keys.h); then the one thread that owns the tags admits. */
#pragma once

#include "base/rng.h"
#include "mixnet/packet/sphinx.h"

/* A packet later than this waited out an outage, and would leave with no crowd around it. */
#define OMQ_HOP_MAX_LATE (10 * OMQ_SECOND)

/* The link that a packet came by. */
struct omq_origin {
    enum { OMQ_FROM_GATEWAY, OMQ_FROM_BEFORE, OMQ_FROM_AFTER } side;
    uint8_t id[OMQ_ID_LEN];
};

/* The epochs whose keys are in use at `now`. Keys and tags from before `first` must be erased. */
struct omq_epochs {
    uint32_t first, last;
};
struct omq_epochs omq_hop_epochs(const struct omq_params *params, omq_time now);

/* Where a hop keeps its replay filters. */
struct omq_tag_store {
    void *ctx;
    /* The memory of an epoch's filter (replay.h), or NULL, which refuses the packet. */
    void *(*filter)(void *ctx, uint32_t epoch, size_t *size);
};

struct omq_hop {
    struct omq_params params;
    struct omq_tag_store tags;
    struct omq_rng rng;
};

/* When an admitted packet leaves. */
struct omq_release {
    omq_time at;
    bool late; /* it missed its batch, and joins the next */
};

/* Checks an unwrapped packet's size, epoch, release time and replay tag. */
OMQ_MUST_USE enum omq_err omq_hop_admit(const struct omq_hop *hop,
                                        const struct omq_unwrapped *unwrapped, size_t len,
                                        omq_time now, struct omq_release *out);

/* A packet to send. Its bytes last until the next call to the core that gave it. */
struct omq_outgoing {
    enum omq_route_command command;
    uint8_t next[OMQ_ID_LEN];
    struct omq_bytes packet;
};
