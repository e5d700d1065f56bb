/* sender.h - cuts the outbox into the fragments of an upload, and repeats them until they are
 * committed. An upload ends as soon as all of it is committed, so that separate bursts stay
 * unlinked. */
#pragma once

#include "event/outbox.h"
#include "mixnet/link/pending.h"
#include "mixnet/trace/observation.h"

struct omq_sender {
    struct omq_outbox *outbox;
    struct omq_rng rng;
    struct omq_observer observer;
    omq_time busy_since; /* for the observer: the outbox has not been empty since; or 0 */

    size_t cut_index, cut_offset; /* where the next fragment starts among those in flight */
    size_t uncut_bytes;

    uint64_t generation;
    uint8_t upload[OMQ_ID_LEN];
    uint64_t incarnation;
    uint64_t committed, refused; /* as the matcher counts them for this upload */
    struct omq_deque fragments;  /* from the oldest that the matcher may lack */
    uint64_t first_fragment;
    size_t to_repeat, flying;
    uint64_t not_stored;
};

/* Writes a publish request if there is anything to send or to ask. With `whole`, a new fragment is
 * cut only if it fills `room`. */
bool omq_sender_next(struct omq_sender *s, size_t room, bool whole, struct omq_request *request,
                     struct omq_pending_request *pending);
/* Takes the outcome of such a request. */
void omq_sender_settle(struct omq_sender *s, const struct omq_pending_request *pending);
/* Starts again from the oldest uncommitted submission, as a new upload. */
void omq_sender_restart(struct omq_sender *s);
void omq_sender_clear(struct omq_sender *s);
