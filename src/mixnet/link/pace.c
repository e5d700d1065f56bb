#include "mixnet/link/pace.h"

static omq_time lead_of(const struct omq_params *params, enum omq_slot slot) {
    return slot == OMQ_SLOT_FETCH && params->pace == OMQ_PACE_STEADY ? params->lead : 0;
}

static omq_time due_at(const struct omq_slots *slots, const struct omq_params *params,
                       enum omq_slot slot) {
    return omq_time_since(slots->round[slot] * omq_params_period(params), lead_of(params, slot));
}

static uint64_t round_at(const struct omq_params *params, enum omq_slot slot, omq_time now) {
    return (now + lead_of(params, slot)) / omq_params_period(params);
}

/* Under eager the first no-op leaves at once, to learn that the network answers. */
void omq_slots_start(struct omq_slots *slots, const struct omq_params *params, omq_time now) {
    *slots = (struct omq_slots){0};
    for (enum omq_slot slot = OMQ_SLOT_PUBLISH; slot <= OMQ_SLOT_FETCH; slot++)
        slots->round[slot] = round_at(params, slot, now) + (params->pace == OMQ_PACE_STEADY);
}

/* Rounds that were missed are skipped, since a burst would stand out. */
bool omq_slots_take(struct omq_slots *slots, const struct omq_params *params, enum omq_slot slot,
                    omq_time now, omq_time *start) {
    if (now < due_at(slots, params, slot))
        return false;
    slots->round[slot] = round_at(params, slot, now) + 1;
    *start = (slots->round[slot] - 1) * omq_params_period(params);
    return true;
}

omq_time omq_slots_deadline(const struct omq_slots *slots, const struct omq_params *params) {
    return omq_time_min(due_at(slots, params, OMQ_SLOT_PUBLISH),
                        due_at(slots, params, OMQ_SLOT_FETCH));
}
