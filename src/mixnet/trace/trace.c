#include "mixnet/trace/trace.h"

#define MAGIC "omq-trace"
#define PARAMS 0

void omq_trace_write_head(struct omq_buf *out) {
    omq_buf_printf(out, MAGIC);
    omq_buf_u8(out, OMQ_TRACE_VERSION);
}

void omq_trace_write_params(struct omq_buf *out, const struct omq_params *params) {
    omq_buf_u8(out, PARAMS);
    omq_params_write(out, params);
}

void omq_trace_write_observation(struct omq_buf *out, const struct omq_observation *observation) {
    omq_buf_u8(out, (uint8_t)observation->kind);
    omq_buf_u64(out, observation->time);
    omq_buf_u8(out, (uint8_t)observation->place);
    omq_buf_u8(out, observation->reply);
    omq_buf_u32(out, observation->size);
    omq_buf_u64(out, observation->mark);
    omq_buf_u64(out, observation->name);
    omq_buf_u64(out, observation->value);
}

/* In a trace of version 1, each hop of a round and of its replies came `delay` after the last, and
 * a small request left its gateway `lead` early. An arrival counts from the hop before. */
static omq_time round_by_timetable(const struct omq_observation *s,
                                   const struct omq_params *params) {
    uint32_t hops = s->reply ? 2 * OMQ_PLACE_MATCHER - s->place : s->place;
    hops -= hops > 0 && s->kind == OMQ_SAW_ARRIVAL;
    omq_time time = omq_time_since(s->time, hops * params->delay);
    if (hops == 0 && s->size < params->packet)
        time += params->lead;
    return time - time % omq_params_period(params);
}

/* `timetable` is NULL unless rounds are to be worked out. */
static enum omq_err read_observation(struct omq_reader *r, uint8_t kind,
                                     const struct omq_params *timetable,
                                     struct omq_observer observer) {
    struct omq_observation observation = {.kind = kind};
    observation.time = omq_reader_u64(r);
    observation.place = omq_reader_u8(r);
    observation.reply = omq_reader_u8(r) != 0;
    observation.size = omq_reader_u32(r);
    observation.mark = omq_reader_u64(r);
    observation.name = omq_reader_u64(r);
    observation.value = omq_reader_u64(r);
    if (kind > OMQ_SAW_PAGE || observation.place > OMQ_PLACE_MATCHER)
        return OMQ_ERR_MALFORMED;
    if (timetable && observation.value == 0 && (kind == OMQ_SAW_SEND || kind == OMQ_SAW_ARRIVAL))
        observation.value = round_by_timetable(&observation, timetable);
    if (!r->failed)
        observer.see(observer.ctx, &observation);
    return OMQ_OK;
}

enum omq_err omq_trace_read(struct omq_bytes trace, struct omq_observer observer,
                            struct omq_params *params) {
    struct omq_reader r = omq_reader_of(trace);
    struct omq_bytes magic = omq_reader_take(&r, sizeof MAGIC - 1);
    uint8_t version = omq_reader_u8(&r);
    if (r.failed || !omq_bytes_equal(magic, omq_bytes_of(MAGIC)))
        return OMQ_ERR_MALFORMED;
    enum omq_err err = version >= 1 && version <= OMQ_TRACE_VERSION ? OMQ_OK : OMQ_ERR_VERSION;
    const struct omq_params *timetable = NULL;
    while (err == OMQ_OK && !r.failed && r.left > 0) {
        uint8_t kind = omq_reader_u8(&r);
        struct omq_params read;
        if (kind != PARAMS) {
            err = read_observation(&r, kind, timetable, observer);
            continue;
        }
        omq_params_read(&r, &read);
        if (r.failed)
            return OMQ_ERR_MALFORMED;
        *params = read;
        timetable = version == 1 && read.pace == OMQ_PACE_STEADY ? params : NULL;
    }
    return err;
}
