/* pace.h - when a link's two slots come: one for a publish and one for a fetch in every round. */
#pragma once

#include "event/params.h"

enum omq_slot { OMQ_SLOT_PUBLISH, OMQ_SLOT_FETCH };

struct omq_slots {
    uint64_t round[2]; /* the next of each */
    bool used[2];      /* eager: a real request has left in this one, so it needs no cover */
};

/* Sets both slots to the next round. */
void omq_slots_start(struct omq_slots *slots, const struct omq_params *params, omq_time now);
/* False until the slot is due. Then moves it on, and gives the start of its round. */
bool omq_slots_take(struct omq_slots *slots, const struct omq_params *params, enum omq_slot slot,
                    omq_time now, omq_time *start);
omq_time omq_slots_deadline(const struct omq_slots *slots, const struct omq_params *params);
