#include "mixnet/mix/hop.h"

struct omq_epochs omq_hop_epochs(const struct omq_params *params, omq_time now) {
    omq_time grace = omq_params_grace(params);
    return (struct omq_epochs){omq_params_epoch_at(params, omq_time_since(now, grace)),
                               omq_params_epoch_at(params, now + grace)};
}

bool omq_hop_is_timely(const struct omq_params *params, const struct omq_frame *frame,
                       omq_time now) {
    bool fits = params->pace == OMQ_PACE_STEADY
                    ? frame->round % omq_params_period(params) == 0 && frame->index < frame->count
                    : frame->round % OMQ_SECOND == 0 && frame->count == 0;
    return fits && frame->round <= now + OMQ_MAX_SKEW &&
           frame->round + omq_params_max_age(params) >= now;
}
