#include "mixnet/mix/mix.h"

#include "mixnet/mix/batches.h"
#include "mixnet/mix/delays.h"
#include "mixnet/mix/entry.h"
#include "mixnet/mix/successors.h"

#define CLOCK_STEP (OMQ_SECOND / 2)
#define LINK_SILENCE (45 * OMQ_SECOND) /* beyond two of a gateway's rounds */

struct omq_mix {
    struct omq_mix_options config;
    struct omq_mix_output output;
    struct omq_entry_links gateways;
    struct omq_successors successors;
    struct omq_batches batches;
    struct omq_delays delays;
    omq_time utc, elapsed; /* at the last call; 0 before the first */
    omq_time started;      /* by `elapsed` */
    omq_time deadline;
    struct omq_buf lent;
};

struct omq_mix *omq_mix_new(const struct omq_mix_options *config) {
    struct omq_mix *mix = omq_alloc(1, sizeof *mix);
    mix->config = *config;
    mix->started = config->elapsed(config->ctx);
    mix->output = (struct omq_mix_output){config->hop, .max_queued = config->max_queued};
    mix->output.next.side = OMQ_FROM_AFTER;
    mix->gateways.output = mix->batches.output = mix->delays.output = &mix->output;
    mix->batches.replay = config->replay;
    mix->delays.last_index = (uint32_t)omq_rng_u64(config->hop.rng);
    omq_mix_follow_plan(mix, &config->hop.params);
    return mix;
}

/* Gateways dial again, and so learn the time and the plan afresh. */
static void drop_everything(struct omq_mix *mix) {
    omq_batches_clear(&mix->batches);
    omq_delays_clear(&mix->delays);
    omq_entry_links_close(&mix->gateways);
    mix->successors.unanswered_since = 0;
}

void omq_mix_free(struct omq_mix *mix) {
    if (!mix)
        return;
    drop_everything(mix);
    while (omq_mix_output_pop(&mix->output, &(struct omq_outgoing){0}, &mix->lent))
        continue;
    omq_deque_free(&mix->output.ready);
    free(mix);
}

void omq_mix_follow_plan(struct omq_mix *mix, const struct omq_params *params) {
    const struct omq_mix_routing *routing = mix->config.routing;
    if (routing->position != mix->output.position ||
        !omq_params_same_timetable(params, &mix->output.hop.params))
        drop_everything(mix);
    mix->output.position = (unsigned)routing->position;
    mix->output.hop.params = *params;
    omq_successors_set(&mix->successors, routing->after, routing->after_count);
}

void omq_mix_set_linked(struct omq_mix *mix, const uint8_t node[static OMQ_ID_LEN], bool linked) {
    omq_successors_set_linked(&mix->successors, node, linked);
}

static omq_time elapsed(const struct omq_mix *mix) {
    return mix->config.elapsed(mix->config.ctx);
}

/* After a step of the clock, what is held would leave at the wrong time, with no crowd around it.
 * Its senders send it again. */
static void set_time(struct omq_mix *mix, omq_time now) {
    omq_time then = mix->elapsed;
    mix->elapsed = elapsed(mix);
    omq_time expected = mix->utc + (mix->elapsed - then);
    if (mix->utc && (now > expected + CLOCK_STEP || expected > now + CLOCK_STEP))
        drop_everything(mix);
    mix->utc = now;
    mix->gateways.uptime = mix->elapsed - mix->started;
    omq_successors_review(&mix->successors, now);
    memcpy(mix->output.next.id, mix->successors.ids[mix->successors.chosen], OMQ_ID_LEN);
    mix->output.next_place = (uint8_t)mix->successors.chosen;
}

static bool is_steady(const struct omq_mix *mix) {
    return mix->output.hop.params.pace == OMQ_PACE_STEADY;
}

bool omq_mix_welcome(struct omq_mix *mix, const struct omq_origin *from, struct omq_bytes hello,
                     struct omq_buf *welcome, omq_time *silence, omq_time now) {
    bool is_gateway = from->side == OMQ_FROM_GATEWAY;
    set_time(mix, now);
    if ((is_gateway && (hello.len != 1 || hello.data[0] > OMQ_CLASS_LIGHT)) ||
        !omq_mix_routing_welcome(mix->config.routing, from, omq_entry_links_count(&mix->gateways),
                                 mix->elapsed))
        return false;
    if (is_gateway) {
        omq_entry_links_add(&mix->gateways, from->id, welcome, now);
        *silence = LINK_SILENCE + 2 * omq_params_interval(&mix->output.hop.params, hello.data[0]);
    }
    return true;
}

void omq_mix_forget_gateway(struct omq_mix *mix, const uint8_t link[static OMQ_ID_LEN]) {
    omq_entry_links_remove(&mix->gateways, link);
}

static enum omq_err count(struct omq_mix *mix, enum omq_err err) {
    mix->output.stats.refused += err != OMQ_OK;
    return err;
}

enum omq_err omq_mix_take_from_gateway(struct omq_mix *mix, const struct omq_origin *from,
                                       const struct omq_frame *frame, omq_time now) {
    set_time(mix, now);
    enum omq_err err = omq_mix_routing_take(mix->config.routing, from, mix->elapsed);
    if (!err)
        err = omq_entry_links_take(&mix->gateways, from->id, frame, now);
    if (!err && is_steady(mix))
        err = omq_batches_append(&mix->batches, from, frame, now);
    else if (!err)
        err =
            omq_delays_add(&mix->delays, from, frame, &(struct omq_unwrapped){frame->packet}, now);
    return count(mix, err);
}

enum omq_err omq_mix_check_request(const struct omq_mix *mix, const struct omq_origin *from,
                                   const struct omq_frame *frame, omq_time now) {
    const struct omq_params *params = &mix->output.hop.params;
    if (from->side != OMQ_FROM_BEFORE || !omq_mix_routing_is_before(mix->config.routing, from->id))
        return OMQ_ERR_DENIED;
    if (frame->packet.len !=
        omq_request_len(params, omq_slot_of(frame->packet), mix->output.position))
        return OMQ_ERR_MALFORMED;
    if (!omq_hop_is_timely(params, frame, now))
        return OMQ_ERR_EXPIRED;
    return omq_replay_is_open(mix->config.replay, frame->round) ? OMQ_OK : OMQ_ERR_REPLAY;
}

static enum omq_err take_alone(struct omq_mix *mix, const struct omq_opened *opened, omq_time now) {
    enum omq_err err = opened->err;
    if (!err)
        err = omq_replay_add(mix->config.replay, opened->frame.round, opened->unwrapped.tag);
    if (!err && !omq_replay_serve(mix->config.replay, opened->frame.round))
        err = OMQ_ERR_IO;
    return err ? err
               : omq_delays_add(&mix->delays, &opened->origin, &opened->frame, &opened->unwrapped,
                                now);
}

/* The plan or the clock may have changed while the request was being unwrapped. */
enum omq_err omq_mix_take_request(struct omq_mix *mix, const struct omq_opened *opened,
                                  omq_time now) {
    set_time(mix, now);
    enum omq_err err = omq_mix_check_request(mix, &opened->origin, &opened->frame, now);
    if (!err)
        err = is_steady(mix) ? omq_batches_place(&mix->batches, opened, now)
                             : take_alone(mix, opened, now);
    return count(mix, err);
}

enum omq_err omq_mix_take_reply(struct omq_mix *mix, const struct omq_origin *from,
                                const struct omq_frame *frame, omq_time now) {
    set_time(mix, now);
    enum omq_err err = is_steady(mix) ? omq_batches_answer(&mix->batches, from, frame, now)
                                      : omq_delays_answer(&mix->delays, from, frame, now);
    if (!err)
        omq_successors_note_reply(&mix->successors, from->id);
    return count(mix, err);
}

bool omq_mix_poll(struct omq_mix *mix, struct omq_outgoing *out, omq_time now) {
    if (mix->output.ready.len == 0) {
        set_time(mix, now);
        mix->deadline =
            omq_time_min(omq_batches_work(&mix->batches, now), omq_delays_work(&mix->delays, now));
        mix->deadline = omq_time_min(mix->deadline, omq_entry_links_work(&mix->gateways, now));
    }
    if (!omq_mix_output_pop(&mix->output, out, &mix->lent))
        return false;
    if (out->type == OMQ_FRAME_REQUEST)
        omq_successors_note_sent(&mix->successors, now);
    return true;
}

omq_time omq_mix_deadline(const struct omq_mix *mix) {
    return mix->deadline;
}

struct omq_mix_stats omq_mix_stats(const struct omq_mix *mix) {
    return mix->output.stats;
}
