/* status.h - how a space in mix mode is doing. The link fills in its part, and the client the rest.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/time.h"

struct omq_mix_status {
    bool linked;
    bool answering;       /* a reply came lately */
    bool warming_up;      /* sending only no-ops */
    bool clock_wrong;     /* likewise */
    bool keys_missing;    /* the directory has no keys for this epoch, so nothing is sent */
    int64_t clock_offset; /* nanoseconds that this clock is at least ahead, or behind if negative */
    size_t cascade, matcher; /* places in the plan */
    omq_time last_reply, round_trip;
    uint64_t real_sent, cover_sent, replies, late, lost, failovers;

    /* The client's. */
    bool subscribed; /* the matcher has every subscription */
    bool full;       /* the matcher is refusing requests for now */
    bool denied;     /* the matcher does not serve this space */
    uint64_t lag;    /* log positions between the cursor and the head */
    uint64_t gaps;
    uint64_t not_stored; /* events that the matcher did not store, or did not retain */
};
