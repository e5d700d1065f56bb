#include "proxy/gateway/overlay.h"

#include "access/rotation.h"
#include "base/clock.h"
#include "crypto/random.h"
#include "space/seal.h"
#include "space/selector.h"
#include "space/topic.h"
#include "tree/frame.h"

#define ANSWERS "answer/#"

/* The space whose generation 0 this member reads. */
static struct omq_space *control_of(struct omq_space *space) {
    return space->relay.control ? space->relay.control : space;
}

static uint32_t in_force(void *ctx) {
    const struct omq_space *space = ctx;
    return omq_space_is_relay(space) ? OMQ_MAX(space->relay.generation, 1U) : space->reading;
}

static bool key(void *ctx, uint32_t generation, uint8_t out[static OMQ_KEY_LEN]) {
    return omq_space_overlay_key(out, ctx, generation);
}

static bool query_of(struct omq_query *out, struct omq_buf *storage, const struct omq_space *space,
                     struct omq_bytes filter) {
    return space->control && omq_filter_query(storage, space->control, filter) == OMQ_OK &&
           omq_query_parse(out, omq_buf_view(storage)) == OMQ_OK;
}

/* Every member can write an ask, which could take the record's slot if it were retained. */
static struct omq_auth_control classify(const struct omq_space *space,
                                        const struct omq_message *message) {
    struct omq_auth_control control = {OMQ_AUTH_OTHER};
    struct omq_buf storage = {0};
    struct omq_query query;
    if (omq_bytes_equal(message->topic, omq_bytes_of(OMQ_RECORD_TOPIC)))
        control = (struct omq_auth_control){
            OMQ_AUTH_RECORD, omq_rotation_generation(message->payload), message->time};
    else if (omq_bytes_equal(message->topic, omq_bytes_of(OMQ_ASK_TOPIC)))
        control.kind = message->retain ? OMQ_AUTH_OTHER : OMQ_AUTH_ASK;
    else if (omq_topic_matches(omq_bytes_of(ANSWERS), message->topic) &&
             query_of(&query, &storage, space, message->topic))
        control = (struct omq_auth_control){OMQ_AUTH_ANSWER, .token = query.prefix};
    omq_buf_free(&storage);
    return control;
}

static struct omq_auth_control inspect(void *ctx, const struct omq_event *event) {
    struct omq_auth_control control = {OMQ_AUTH_OTHER};
    struct omq_buf storage = {0};
    struct omq_message message;
    if (omq_space_open_control(&message, &storage, control_of(ctx), event) == OMQ_OK)
        control = classify(control_of(ctx), &message);
    omq_buf_free(&storage);
    return control;
}

static void query_answers(void *ctx, struct omq_buf *storage) {
    struct omq_query query;
    query_of(&query, storage, control_of(ctx), omq_bytes_of(ANSWERS));
}

static uint64_t awaited_answer(void *ctx) {
    return ((const struct omq_space *)ctx)->awaited_answer;
}

static void announce(void *ctx, uint32_t generation, struct omq_buf *out) {
    struct omq_space *space = ctx;
    struct omq_buf payload = {0}, submission = {0};
    struct omq_event event;
    uint64_t now = omq_clock_utc() / OMQ_SECOND;
    omq_rotation_write(&payload, space, generation, OMQ_TREE_MAX_PAYLOAD, now, omq_rng_system());
    struct omq_message record = {.topic = omq_bytes_of(OMQ_RECORD_TOPIC),
                                 .payload = omq_buf_view(&payload),
                                 .retain = true,
                                 .time = now};
    if (omq_space_seal_under(&submission, space, space->control, &record, omq_rng_system(), NULL) ==
            OMQ_OK &&
        omq_event_parse_submission(&event, omq_buf_view(&submission)) == OMQ_OK)
        omq_buf_put(out, event.whole.data, event.whole.len);
    omq_buf_free(&payload);
    omq_buf_free(&submission);
}

struct omq_auth_keys omq_overlay_keys(struct omq_space *space) {
    if (!omq_space_rotates_overlay(space))
        return (struct omq_auth_keys){0};
    return (struct omq_auth_keys){.ctx = space,
                                  .is_owner = space->is_owner,
                                  .is_relay = omq_space_is_relay(space),
                                  .in_force = in_force,
                                  .key = key,
                                  .inspect = inspect,
                                  .query_answers = query_answers,
                                  .awaited_answer = awaited_answer,
                                  .announce = announce};
}
