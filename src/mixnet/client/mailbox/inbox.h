/* inbox.h - puts a mailbox's segments in order as they arrive, and hands their records to the
 * broker. */
#pragma once

#include "mixnet/client/mailbox/subscriptions.h"
#include "mixnet/trace/observation.h"

struct omq_inbox {
    const struct omq_network_listener *listener;
    struct omq_observer observer;
    struct omq_subscriptions *subscriptions;
    struct omq_cursor cursor;
    uint64_t head; /* the newest that any reply gave */
    bool paused;
    bool broken; /* the stream is of no more use, so the mailbox must be reopened */
    uint64_t gaps;

    uint64_t consumed;                 /* segments that have gone into `stream` */
    struct omq_buf *early[OMQ_WINDOW]; /* later ones, by number modulo the window */
    struct omq_buf stream;
};

/* Takes the reply to a fetch from the present mailbox. */
void omq_inbox_add(struct omq_inbox *inbox, const struct omq_reply *reply);
/* Goes on after a pause. */
void omq_inbox_drain(struct omq_inbox *inbox);
/* Moves the cursor past events that nothing wants, as far as new subscriptions allow. */
void omq_inbox_skip(struct omq_inbox *inbox, uint64_t position);
void omq_inbox_report_gap(struct omq_inbox *inbox);
/* Forgets the stream, and keeps the cursor. */
void omq_inbox_reset(struct omq_inbox *inbox);
