/* timetable.h - bounds on when a gateway's requests reach the matcher, which follow from the
 * design. */
#pragma once

#include "lab/attacks/analysis.h"

/* In seconds. */
struct omq_request_times {
    double soonest, latest; /* from a gateway sending a request to its omq_request_time */
    double opening;         /* from a link coming up to the first request leaving */
    double pause;           /* between a mailbox's requests */
    /* A gateway that has never been online needs a reply, with the matcher's clock, before it can
     * subscribe. That puts off its first `opening` by at most this. */
    double first_slack;
};

struct omq_request_times omq_request_times_of(const struct omq_view *view,
                                              const struct omq_puzzle *puzzle);
/* When the matcher got a request; or, more tellingly, the time of its round. */
double omq_request_time(const struct omq_view *view, const struct omq_packet_sample *request);
