#include "mixnet/link/failover.h"

#define MAX_STALLS 3     /* in a row; an entry that welcomes and then takes nothing is broken too */
#define MAX_DOUBLINGS 3U /* of the silence, so that a slow network is waited for in the end */

void omq_failover_hang_up(struct omq_failover *f) {
    f->connected = false;
    f->sent = f->taken = f->untaken_since = f->unanswered_since = f->outage = 0;
}

void omq_failover_up(struct omq_failover *f, omq_time now) {
    f->connected = true;
    f->heard_at = now;
    f->down_since = 0;
    f->failed = false;
}

void omq_failover_down(struct omq_failover *f, omq_time now) {
    f->failed = !f->connected;
    f->stalls += f->connected && f->taken == 0;
    if (f->failed && !f->down_since)
        f->down_since = now;
    omq_failover_hang_up(f);
}

void omq_failover_excuse(struct omq_failover *f) {
    f->down_since = 0;
    f->failed = false;
    f->stalls = 0;
    f->doubt = f->doubt == OMQ_LAST_TRY ? OMQ_NO_DOUBT : f->doubt;
}

void omq_failover_sent(struct omq_failover *f, omq_time round, omq_time now) {
    f->sent = OMQ_MAX(f->sent, round);
    if (f->sent > f->taken && !f->untaken_since)
        f->untaken_since = now;
}

static bool note_taken(struct omq_failover *f, omq_time round, omq_time now) {
    f->heard_at = now;
    if (round <= f->taken)
        return false;
    f->taken = round;
    f->untaken_since = round < f->sent ? now : 0;
    f->stalls = 0;
    return true;
}

void omq_failover_tick(struct omq_failover *f, const struct omq_tick *tick, omq_time now) {
    if (!note_taken(f, tick->received, now))
        return;
    if (!f->unanswered_since)
        f->unanswered_since = now;
    f->outage = now - f->unanswered_since;
}

void omq_failover_reply(struct omq_failover *f, omq_time round, omq_time now) {
    note_taken(f, round, now);
    f->unanswered_since = f->outage = 0;
    f->moves = 0;
    f->doubt = OMQ_NO_DOUBT;
}

omq_time omq_failover_deadline(const struct omq_failover *f) {
    if (!f->connected)
        return OMQ_NEVER;
    return omq_time_min(f->heard_at, f->untaken_since ? f->untaken_since : OMQ_NEVER) +
           OMQ_LINK_STALL;
}

static enum omq_failover_step review_dials(struct omq_failover *f, omq_time silence, bool at_home,
                                           omq_time now) {
    bool failed = f->failed;
    f->failed = false;
    if (f->stalls >= MAX_STALLS)
        return OMQ_FAILOVER_NEXT;
    if (!failed || (f->doubt != OMQ_LAST_TRY && now < f->down_since + silence))
        return OMQ_FAILOVER_STAY;
    if (at_home)
        f->doubt = f->doubt == OMQ_LAST_TRY ? OMQ_HOME_IS_DOWN : OMQ_HOME_IN_DOUBT;
    return OMQ_FAILOVER_NEXT;
}

static enum omq_failover_step review_connection(struct omq_failover *f, omq_time silence,
                                                bool at_home, omq_time now) {
    if (at_home) {
        f->doubt = OMQ_NO_DOUBT;
    } else if (f->doubt == OMQ_HOME_IN_DOUBT) {
        f->doubt = OMQ_LAST_TRY;
        return OMQ_FAILOVER_HOME;
    }
    if (now >= omq_failover_deadline(f))
        return ++f->stalls < MAX_STALLS ? OMQ_FAILOVER_REDIAL : OMQ_FAILOVER_NEXT;
    if (f->outage < silence << OMQ_MIN(f->moves, MAX_DOUBLINGS))
        return OMQ_FAILOVER_STAY;
    f->moves++;
    return OMQ_FAILOVER_NEXT;
}

enum omq_failover_step omq_failover_review(struct omq_failover *f, omq_time silence, bool at_home,
                                           omq_time now) {
    enum omq_failover_step step =
        (f->connected ? review_connection : review_dials)(f, silence, at_home, now);
    if (step != OMQ_FAILOVER_STAY) {
        omq_failover_hang_up(f);
        f->down_since = 0;
        f->stalls = step == OMQ_FAILOVER_REDIAL ? f->stalls : 0;
    }
    return step;
}
