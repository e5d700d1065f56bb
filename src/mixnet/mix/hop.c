#include "mixnet/mix/hop.h"

#include "mixnet/mix/replay.h"

struct omq_epochs omq_hop_epochs(const struct omq_params *params, omq_time now) {
    omq_time grace = omq_params_grace(params);
    return (struct omq_epochs){omq_params_epoch_at(params, omq_time_since(now, grace)),
                               omq_params_epoch_at(params, now + grace)};
}

static enum omq_err schedule(const struct omq_params *params, omq_time time, omq_time now,
                             struct omq_release *out) {
    bool eager = params->pace == OMQ_PACE_EAGER;
    omq_time wait = eager ? time : omq_time_since(time, now);
    if (wait > omq_params_max_wait(params))
        return OMQ_ERR_LIMIT;
    *out = (struct omq_release){.at = now + wait, .late = !eager && wait == 0};
    if (!out->late)
        return OMQ_OK;
    omq_time period = omq_params_period(params);
    if (now - time > OMQ_HOP_MAX_LATE + period)
        return OMQ_ERR_EXPIRED;
    out->at = time + ((now - time) / period + 1) * period;
    return OMQ_OK;
}

enum omq_err omq_hop_admit(const struct omq_hop *hop, const struct omq_unwrapped *unwrapped,
                           size_t len, omq_time now, struct omq_release *out) {
    struct omq_epochs epochs = omq_hop_epochs(&hop->params, now);
    size_t size;
    if (len != OMQ_SMALL_PACKET && len != hop->params.packet)
        return OMQ_ERR_MALFORMED;
    if (unwrapped->epoch < epochs.first || unwrapped->epoch > epochs.last)
        return OMQ_ERR_EXPIRED;
    void *filter = hop->tags.filter(hop->tags.ctx, unwrapped->epoch, &size);
    enum omq_err err =
        filter ? omq_replay_add(filter, size, unwrapped->tag, hop->rng) : OMQ_ERR_FULL;
    return err ? err : schedule(&hop->params, unwrapped->route.time, now, out);
}
