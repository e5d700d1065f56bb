/* outbox.h - a broker's outbox, as a rotation of the space's keys needs it.
 *
 * The network's receipt does not make an event safe: one that lands after a rotation's record is
 * rejected by every reader. So the outbox keeps each event on disk until it is confirmed, and
 * sends what is not confirmed again, under the new keys. */
#ifndef OMQ_EVENT_OUTBOX_H
#define OMQ_EVENT_OUTBOX_H

#include "base/buf.h"
#include "event/network.h"

/* How far a submission has got as it is. After a start, any may have been taken. */
enum omq_progress { OMQ_NOT_TAKEN, OMQ_TAKEN, OMQ_RECEIPTED };

struct omq_resealer {
    void *ctx;
    uint32_t generation;
    /* Appends the submission under that generation. False if this member may no longer publish it.
     */
    bool (*reseal)(void *ctx, struct omq_buf *out, struct omq_bytes submission,
                   enum omq_progress progress);
};

struct omq_outbox_control {
    void *ctx;
    /* Reseals on disk some more of the unconfirmed events of earlier generations, and has `next`
     * give them again. True once there is none left; until then, take and confirm nothing. */
    bool (*reseal)(void *ctx, const struct omq_resealer *resealer);
    /* Confirms the events through `serial` whose receipts are at or before `reached`. True if a
     * receipt was from a log that has been replaced: `next` then starts again from that event. */
    bool (*confirm)(void *ctx, uint64_t serial, struct omq_cursor reached);
    /* Has `next` start again from the first event that is not confirmed. */
    void (*resend)(void *ctx);
    /* The serial of the last event that has a receipt and is not confirmed, or 0. */
    uint64_t (*unconfirmed)(void *ctx);
};

#endif
