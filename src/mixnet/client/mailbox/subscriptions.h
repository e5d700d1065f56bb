/* subscriptions.h - the subscriptions and lookups that the broker has, and the numbered changes
 * that bring the matcher's mailbox into line with them.
 *
 * Events are delivered in one order for all subscriptions. So from the moment of a new one, nothing
 * past its `floor` may be delivered until the stream says that the matcher has applied it; the
 * matcher then goes back and sends those events again. */
#pragma once

#include "base/deque.h"
#include "mixnet/link/pending.h"
#include "mixnet/packet/mailbox.h"

struct omq_mailbox_subscription {
    struct omq_subscription_key {
        uint64_t id;
        uint64_t is_lookup;
    } key;
    struct omq_change change; /* its query points into `query` */
    uint64_t floor;           /* a subscription needs the events after this position */
    omq_time made;            /* by the elapsed clock; 0 if that was before this run */
    bool timed;               /* it needs none from before then, and `floor` may be far earlier */
    bool spoilt;              /* a lookup: part of its answer was dropped, so it is asked again */
    uint64_t number;
    UT_hash_handle hh, by_number;
    uint8_t query[];
};

struct omq_subscriptions {
    struct omq_rng rng;
    struct omq_mailbox_subscription *table, *numbered;
    size_t count[2]; /* of subscriptions, and of lookups */

    uint64_t generation;
    uint8_t mailbox[OMQ_ID_LEN];
    struct omq_deque changes; /* encoded, from the one after `acknowledged` */
    uint64_t acknowledged, sent;
    struct omq_deque barriers; /* the subscriptions that the stream does not heed yet */
    uint64_t barrier;          /* the least of their floors, or UINT64_MAX */

    /* The matcher's clock read `theirs` before our elapsed clock read `ours`. All 0 at first. */
    struct omq_reading {
        uint64_t run;
        omq_time theirs, ours;
    } clock;
    bool awaits_clock; /* a timed subscription is newer than that, so no change is sent yet */
};

/* Copies a subscription from the key, change, floor, made and timed of `model`, replacing any with
 * that key. */
void omq_subscriptions_add(struct omq_subscriptions *w,
                           const struct omq_mailbox_subscription *model);
void omq_subscriptions_cancel(struct omq_subscriptions *w, struct omq_subscription_key key);
/* The lookup that a record names, or NULL. */
struct omq_mailbox_subscription *omq_subscriptions_lookup(const struct omq_subscriptions *w,
                                                          uint64_t number);
/* Ends a lookup that the matcher has finished, or asks it again if it is spoilt. */
void omq_subscriptions_answered(struct omq_subscriptions *w,
                                struct omq_mailbox_subscription *lookup);
/* The stream now heeds the changes through `number`. */
void omq_subscriptions_applied(struct omq_subscriptions *w, uint64_t number);

/* Writes a control request into `data` if any change has not been sent. */
bool omq_subscriptions_next(struct omq_subscriptions *w, size_t room, struct omq_buf *data,
                            struct omq_request *request, struct omq_pending_request *pending);
void omq_subscriptions_settle(struct omq_subscriptions *w,
                              const struct omq_pending_request *pending);

/* Starts a new mailbox that resumes after `told`, a position that the matcher may be told, where
 * the apps have got to `delivered`. */
void omq_subscriptions_reopen(struct omq_subscriptions *w, uint64_t told, uint64_t delivered);
/* Makes every subscription start after `position`. Reopen afterwards. */
void omq_subscriptions_rewind(struct omq_subscriptions *w, uint64_t position);
/* Forgets positions, which mean nothing in another log. Reopen afterwards. */
void omq_subscriptions_change_log(struct omq_subscriptions *w);
/* Takes a reading of the matcher's clock. If this is true, reopen afterwards. */
bool omq_subscriptions_set_clock(struct omq_subscriptions *w, struct omq_reading clock);
/* UTC has stepped back, so history is asked for from that much earlier. If this is true, reopen. */
bool omq_subscriptions_step_back(struct omq_subscriptions *w, omq_time by);
void omq_subscriptions_clear(struct omq_subscriptions *w);
