/* failover.h - when a gateway dials its entry mix again, and when it moves to another cascade.
 *
 * A gateway that moves alone stands out, so trouble on its own circuit leads only to a fresh
 * circuit. It moves on what the whole cascade sees: the entry takes its packets and no reply comes,
 * or the entry cannot be reached while another can. Nothing here depends on what the packets hold.
 */
#pragma once

#include "mixnet/packet/frame.h"

/* A connection that is silent, or whose packets are not taken, for this long is replaced. */
#define OMQ_LINK_STALL (20 * OMQ_SECOND)

enum omq_failover_step {
    OMQ_FAILOVER_STAY,
    OMQ_FAILOVER_REDIAL,
    OMQ_FAILOVER_NEXT, /* the next cascade */
    OMQ_FAILOVER_HOME, /* the one that last answered */
};

/* A zeroed struct is a start. Each time is 0 while there is none. */
struct omq_failover {
    bool connected;
    omq_time heard_at;
    omq_time sent, taken; /* rounds: the newest of our packets, and of those that the entry took */
    omq_time untaken_since;    /* the entry has taken nothing since, though we have sent */
    omq_time unanswered_since; /* it has taken packets since, and no reply has come */
    omq_time outage;           /* for how long that was so, at the last tick */
    omq_time down_since;       /* a dial failed then, and none has succeeded since */
    bool failed;               /* a dial has failed since the last review */
    unsigned stalls, moves;    /* since the last reply */
    /* Home could not be reached. That may be our own network's fault, so once another entry has
     * answered, home gets one more try. */
    enum { OMQ_NO_DOUBT, OMQ_HOME_IN_DOUBT, OMQ_LAST_TRY, OMQ_HOME_IS_DOWN } doubt;
};

void omq_failover_up(struct omq_failover *f, omq_time now);
/* The connection closed, or a dial failed. */
void omq_failover_down(struct omq_failover *f, omq_time now);
/* We closed it ourselves. */
void omq_failover_hang_up(struct omq_failover *f);
/* Tor is down, so the failures so far were nobody else's fault. */
void omq_failover_excuse(struct omq_failover *f);
void omq_failover_sent(struct omq_failover *f, omq_time round, omq_time now);
void omq_failover_tick(struct omq_failover *f, const struct omq_tick *tick, omq_time now);
void omq_failover_reply(struct omq_failover *f, omq_time round, omq_time now);

/* `silence` is how long without a reply, or without a link, means that something is wrong. After
 * any step but the first, the connection counts as closed. */
enum omq_failover_step omq_failover_review(struct omq_failover *f, omq_time silence, bool at_home,
                                           omq_time now);
omq_time omq_failover_deadline(const struct omq_failover *f);
