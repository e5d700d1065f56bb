#include "event/params.h"

#include <math.h>

#include "base/text.h"

#define MAX_LAG 256 /* half of OMQ_WINDOW, which must also cover retries */
#define REPLY_HOPS (2 * OMQ_CASCADE_LEN + 1)
#define FIELD(name) offsetof(struct omq_params, name)

const char *const omq_paces[] = {"steady", "eager", NULL};

const struct omq_config_key omq_params_keys[] = {
    {"pace", OMQ_CONFIG_CHOICE, FIELD(pace), "steady",
     "steady sends in rounds and hides the most; eager sends at once.", .choices = omq_paces},
    {"rate", OMQ_CONFIG_NUMBER, FIELD(rate), "1", "Rounds a second.", 0.001, 1000},
    {"delay", OMQ_CONFIG_DURATION, FIELD(delay), NULL,
     "The wait at each hop; 0 means 1s under steady, and a mean of 50ms under eager.", 0,
     10 * OMQ_MINUTE},
    {"lead", OMQ_CONFIG_DURATION, FIELD(lead), "3s",
     "How long before its round a fetch leaves, under steady.", 0, 10 * OMQ_MINUTE},
    {"packet", OMQ_CONFIG_SIZE, FIELD(packet), "4096", "The size of a packet that carries events.",
     2048, OMQ_MAX_PACKET},
    {"max_event", OMQ_CONFIG_SIZE, FIELD(max_event), "1MiB", "The largest payload.", 1024,
     OMQ_MAX_EVENT},
    {"epoch", OMQ_CONFIG_DURATION, FIELD(epoch), "1h", "How long a packet key is used.", OMQ_SECOND,
     OMQ_DAY},
    {0},
};

static bool in_bounds(const struct omq_params *params) {
    for (const struct omq_config_key *key = omq_params_keys; key->name; key++) {
        const void *field = (const char *)params + key->offset;
        if (key->type == OMQ_CONFIG_CHOICE)
            continue;
        double value = key->type == OMQ_CONFIG_NUMBER ? *(const double *)field
                                                      : (double)*(const uint64_t *)field;
        if (!(value >= key->min && value <= key->max))
            return false;
    }
    return params->pace <= OMQ_PACE_EAGER;
}

enum omq_err omq_params_finish(struct omq_params *params, struct omq_diag *diag) {
    if (!in_bounds(params))
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "see the [network] section of onionmqd.conf(5)",
                        "a network parameter is out of range");
    if (params->delay == 0)
        params->delay = params->pace == OMQ_PACE_STEADY ? OMQ_SECOND : 50 * OMQ_MS;
    if (omq_params_lag(params) > MAX_LAG)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "lower network.rate, network.delay or network.lead",
                        "%llu rounds would be in flight at once, and the limit is %d",
                        (unsigned long long)omq_params_lag(params), MAX_LAG);
    if (omq_params_round_trip(params) + params->lead > params->epoch)
        return OMQ_FAIL(diag, OMQ_ERR_CONFIG, "raise network.epoch, or lower network.delay",
                        "an epoch of %s is shorter than a request's round trip",
                        omq_text_duration(params->epoch).text);
    return OMQ_OK;
}

void omq_params_write(struct omq_buf *out, const struct omq_params *params) {
    omq_buf_u8(out, (uint8_t)params->pace);
    omq_buf_u64(out, omq_params_period(params));
    omq_buf_u64(out, params->delay);
    omq_buf_u64(out, params->lead);
    omq_buf_u32(out, (uint32_t)params->packet);
    omq_buf_u32(out, (uint32_t)params->max_event);
    omq_buf_u64(out, params->epoch);
}

void omq_params_read(struct omq_reader *r, struct omq_params *out) {
    out->pace = omq_reader_u8(r);
    omq_time period = omq_reader_u64(r);
    out->rate = period ? (double)OMQ_SECOND / (double)period : 0;
    out->delay = omq_reader_u64(r);
    out->lead = omq_reader_u64(r);
    out->packet = omq_reader_u32(r);
    out->max_event = omq_reader_u32(r);
    out->epoch = omq_reader_u64(r);
    if (out->delay == 0 || omq_params_finish(out, NULL) != OMQ_OK)
        r->failed = true;
}

const char *omq_pace_name(enum omq_pace pace) {
    return omq_paces[pace];
}

omq_time omq_params_period(const struct omq_params *params) {
    return (omq_time)llround((double)OMQ_SECOND / params->rate);
}

uint32_t omq_params_epoch_at(const struct omq_params *params, omq_time when) {
    return (uint32_t)(when / params->epoch);
}

omq_time omq_params_round_trip(const struct omq_params *params) {
    return REPLY_HOPS * params->delay;
}

/* A fetch leaves `lead` before its round, and a reply gets the margin that a fetch has. */
uint64_t omq_params_lag(const struct omq_params *params) {
    omq_time period = omq_params_period(params);
    omq_time span = omq_params_round_trip(params) + params->delay + 2 * params->lead;
    return params->pace == OMQ_PACE_STEADY ? (span + period - 1) / period : 0;
}

omq_time omq_params_max_wait(const struct omq_params *params) {
    if (params->pace == OMQ_PACE_EAGER)
        return 16 * params->delay;
    /* The last term is for a clock that runs ahead. */
    return params->lead + 2 * params->delay + OMQ_MAX(params->delay, OMQ_SECOND);
}

omq_time omq_params_grace(const struct omq_params *params) {
    omq_time longest = REPLY_HOPS * (omq_params_max_wait(params) + omq_params_period(params));
    return omq_time_min(longest + 2 * OMQ_MINUTE, params->epoch);
}

size_t omq_params_max_sealed(const struct omq_params *params) {
    return params->max_event + params->max_event / 8 + 192 * OMQ_KIB;
}
