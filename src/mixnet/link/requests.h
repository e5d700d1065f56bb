/* requests.h - a link's requests, from their writing until their outcomes are settled. */
#pragma once

#include "mixnet/link/turns.h"

struct omq_requests {
    const struct omq_mix_link_config *config;
    const struct omq_mix_route *route;
    const struct omq_params *params;
    struct omq_mix_status *status; /* whose counts it keeps */
    struct omq_turns turns;
    struct omq_pending_list pending;
    struct omq_window window;
    uint32_t last_index;
    struct omq_buf body, frame, received;
};

/* What may fill a slot. */
enum omq_filling {
    OMQ_FILL_REAL,    /* a user's request, or nothing */
    OMQ_FILL_ANY,     /* a user's request, or else a no-op */
    OMQ_FILL_COVER,   /* a no-op */
    OMQ_FILL_STANDBY, /* a no-op that will most likely be replaced, and that nobody waits for */
};

/* Makes the frame for a slot of a round, which leaves at `at`. False if there is none. */
bool omq_requests_make(struct omq_requests *r, enum omq_slot slot, omq_time round, omq_time at,
                       enum omq_filling filling, struct omq_bytes *frame);
/* OMQ_ERR_NOT_FOUND if the reply is to no pending request; another error if it does not open. */
enum omq_err omq_requests_take_reply(struct omq_requests *r, const struct omq_frame *frame,
                                     omq_time now);
/* Settles every request that is due. */
void omq_requests_settle(struct omq_requests *r, omq_time now);
/* Gives up all that is pending, and tells the users. */
void omq_requests_restart(struct omq_requests *r);
void omq_requests_free(struct omq_requests *r);
