/* changes.h - the numbered changes that bring the matcher's mailbox into line with a subscriber.
 *
 * Events are delivered in one order for all subscriptions. So from the moment of a new one, nothing
 * past its `floor` may be delivered until the stream says that the matcher has applied it; the
 * matcher then goes back and sends those events again. */
#pragma once

#include "base/deque.h"
#include "mixnet/client/subscriber.h"
#include "mixnet/link/pending.h"

/* Set `rng` in a zeroed struct, and reopen it. */
struct omq_mailbox_changes {
    struct omq_rng rng;
    struct omq_interest *numbered;

    uint64_t generation;
    uint8_t mailbox[OMQ_ID_LEN];
    struct omq_deque queue; /* encoded, from the one after `acknowledged` */
    uint64_t acknowledged, sent;
    struct omq_deque barriers; /* the subscriptions that the stream does not heed yet */
    uint64_t barrier;          /* the least of their floors, or UINT64_MAX */

    /* The matcher's clock read `theirs` before our elapsed clock read `ours`. All 0 at first. */
    struct omq_clock_reading {
        uint64_t run;
        omq_time theirs, ours;
    } clock;
    bool awaits_clock; /* a timed subscription is newer than that, so no change is sent yet */
};

void omq_mailbox_changes_add(struct omq_mailbox_changes *w, struct omq_interest *interest);
void omq_mailbox_changes_cancel(struct omq_mailbox_changes *w, struct omq_interest *interest);
/* The lookup that a record names, or NULL. */
struct omq_interest *omq_mailbox_changes_lookup(const struct omq_mailbox_changes *w,
                                                uint64_t number);
/* Forgets a lookup that the matcher has finished. */
void omq_mailbox_changes_answered(struct omq_mailbox_changes *w, struct omq_interest *lookup);
/* The stream now heeds the changes through `number`. */
void omq_mailbox_changes_applied(struct omq_mailbox_changes *w, uint64_t number);

/* Writes a control request into `data` if any change has not been sent. */
bool omq_mailbox_changes_next(struct omq_mailbox_changes *w, size_t room, struct omq_buf *data,
                              struct omq_request *request, struct omq_pending_request *pending);
void omq_mailbox_changes_settle(struct omq_mailbox_changes *w,
                                const struct omq_pending_request *pending);

/* Starts a new mailbox that resumes from the subscriber's cursor. */
void omq_mailbox_changes_reopen(struct omq_mailbox_changes *w, struct omq_subscriber *subscriber);
/* Takes a reading of the matcher's clock. If this is true, reopen afterwards. */
bool omq_mailbox_changes_set_clock(struct omq_mailbox_changes *w, struct omq_clock_reading clock);
void omq_mailbox_changes_clear(struct omq_mailbox_changes *w);
