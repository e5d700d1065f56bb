/* resealer.h - the apps' events across a rotation. An event that lands after a rotation's record is
 * rejected by every reader, so the outbox keeps each until it is known to have landed before any.
 * One that may not have goes again under the new keys, and the matcher or the readers drop it if it
 * is a repeat. */
#pragma once

#include "access/rekey/key_state.h"

struct omq_resealer {
    struct omq_key_state *k;
    struct omq_deque receipts; /* tree mode: how far the outbox had got at what time */
    size_t dropped;            /* by the resealing under way */
    bool resealed; /* the outbox holds nothing of a past generation that may have to go again */
};

/* As in struct omq_outbox_rekeyer. */
bool omq_resealer_reseal(struct omq_resealer *s, struct omq_buf *out,
                         const struct omq_outbox_entry *entry);
/* Confirms the events that no rotation can have overtaken. */
void omq_resealer_confirm(struct omq_resealer *s);
/* The cursor has come to a record. */
void omq_resealer_meet_record(struct omq_resealer *s, uint32_t generation);
/* A new generation is in force: what it may have overtaken goes again. */
void omq_resealer_rotate(struct omq_resealer *s);
/* Call with each rotation record that the network gives. */
void omq_resealer_note_record(struct omq_resealer *s, const struct omq_event *record,
                              uint64_t position);
omq_time omq_resealer_review(struct omq_resealer *s);
