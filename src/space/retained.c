#include "space/retained.h"

#include "space/keys.h"
#include "space/seal.h"

#define STAMP_CONTEXT "onionmq retained clock"

struct value {
    enum omq_err err;
    struct omq_buf topic;
    uint64_t order; /* its stamp's clock, or 0; for generation 0, which has one writer, its time */
};

static void write_statement(struct omq_buf *out, const struct omq_event *event, uint64_t clock) {
    omq_buf_u64(out, clock);
    omq_buf_put(out, event->header.data, event->header.len);
}

static bool stamp_holds(const struct omq_stamp *stamp, const struct omq_event *event,
                        const uint8_t signer[static OMQ_SIGN_KEY_LEN]) {
    struct omq_buf statement = {0};
    write_statement(&statement, event, stamp->clock);
    bool good = omq_sign_verify(stamp->signature, signer, STAMP_CONTEXT, omq_buf_view(&statement));
    omq_buf_free(&statement);
    return good;
}

static struct value inspect_control(struct omq_space *space, const struct omq_event *event) {
    struct omq_buf storage = {0};
    struct omq_message message = {0};
    struct value value = {omq_space_open_control(&message, &storage, space, event)};
    omq_buf_put(&value.topic, message.topic.data, message.topic.len);
    value.order = message.time;
    /* Every member may write an ask, and could aim it at the record's slot. */
    if (omq_bytes_equal(message.topic, omq_bytes_of(OMQ_ASK_TOPIC)))
        value.err = OMQ_ERR_AUTH;
    omq_buf_free(&storage);
    return value;
}

static struct value inspect(struct omq_space *space, const struct omq_event *event) {
    struct value value = {0};
    struct omq_stamp stamp = {0};
    uint8_t signer[OMQ_SIGN_KEY_LEN];
    if (event->generation == 0)
        return inspect_control(space, event);
    value.err = omq_space_writer_of(&value.topic, signer, space, event);
    if (!value.err && omq_event_stamp(event, &stamp) && !stamp_holds(&stamp, event, signer))
        value.err = OMQ_ERR_AUTH;
    value.order = stamp.clock;
    return value;
}

/* Where nothing is signed, every member has every right. */
static bool is_protected(const struct omq_space *space, const struct omq_event *event) {
    return event->generation == 0 || space->guarded;
}

static bool is_same_topic(const struct value *a, const struct value *b) {
    return b->err == OMQ_OK && omq_bytes_equal(omq_buf_view(&a->topic), omq_buf_view(&b->topic));
}

bool omq_space_may_replace(struct omq_space *space, const struct omq_event *held,
                           const struct omq_event *offered) {
    if (offered->generation > 0 &&
        offered->generation < (space->frozen ? space->reading : space->moved))
        return false;
    bool guards = held && is_protected(space, held);
    if (!guards && !is_protected(space, offered))
        return true;
    struct value old = guards ? inspect(space, held) : (struct value){OMQ_ERR_DENIED};
    struct value fresh = inspect(space, offered);
    bool may = fresh.err != OMQ_ERR_AUTH;
    if (guards && old.err == OMQ_OK)
        may = is_same_topic(&old, &fresh) && offered->generation == held->generation &&
              fresh.order >= old.order;
    omq_buf_free(&old.topic);
    omq_buf_free(&fresh.topic);
    return may;
}

bool omq_space_may_move(struct omq_space *space, const struct omq_event *source,
                        const struct omq_event *move) {
    if (!is_protected(space, source))
        return true;
    struct value old = inspect(space, source), fresh = inspect(space, move);
    bool may = old.err != OMQ_OK || is_same_topic(&old, &fresh);
    omq_buf_free(&old.topic);
    omq_buf_free(&fresh.topic);
    return may;
}

/* Whoever passed the held value on may have lowered its clock, but not its stamp. */
static uint64_t clock_after(struct omq_space *space, const struct omq_event *held) {
    struct value old = inspect(space, held);
    omq_buf_free(&old.topic);
    return old.err == OMQ_OK && old.order < UINT64_MAX ? old.order + 1 : 0;
}

bool omq_space_stamp(struct omq_buf *out, struct omq_space *space, const struct omq_event *event,
                     const struct omq_event *held, uint64_t *clock) {
    struct omq_buf topic = {0}, statement = {0};
    struct omq_branch branch = {0};
    uint8_t seed[OMQ_KEY_LEN];
    bool stamps = space->guarded && event->generation > 0 &&
                  omq_space_topic_of(&topic, space, event) == OMQ_OK &&
                  omq_branch_derive(&branch, omq_space_find(space, event->generation),
                                    omq_prefix_of(omq_buf_view(&topic)), true) == OMQ_OK;
    if (stamps) {
        uint64_t least = held ? clock_after(space, held) : 0;
        struct omq_stamp stamp = { *clock = OMQ_MAX(*clock, least)};
        write_statement(&statement, event, stamp.clock);
        omq_branch_signing_seed(seed, &branch);
        omq_sign(stamp.signature, seed, STAMP_CONTEXT, omq_buf_view(&statement));
        omq_wipe(seed, sizeof seed);
        omq_event_write_stamp(out, &stamp);
        omq_buf_put(out, event->whole.data, event->whole.len);
    }
    omq_branch_free(&branch);
    omq_buf_free(&statement);
    omq_buf_free(&topic);
    return stamps;
}

/* 0 if it does not open. */
static uint64_t time_of(struct omq_space *space, const struct omq_event *event) {
    struct omq_buf storage = {0};
    struct omq_message message;
    bool opened = omq_space_open(&message, &storage, space, event->whole) == OMQ_OK;
    omq_buf_free(&storage);
    return opened ? message.time : 0;
}

bool omq_space_is_outdated(struct omq_space *space, const struct omq_event *event,
                           const struct omq_event *(*find)(void *ctx, const uint8_t *slot),
                           void *ctx) {
    struct omq_buf topic = {0};
    uint64_t time = time_of(space, event);
    bool known = omq_space_topic_of(&topic, space, event) == OMQ_OK, outdated = false;
    for (size_t i = space->generation_count;
         known && !outdated && i-- > 0 && space->generations[i]->number >= space->moved;) {
        struct omq_branch branch = {0};
        uint8_t key[OMQ_KEY_LEN], slot[OMQ_ID_LEN];
        if (omq_branch_derive(&branch, space->generations[i], omq_prefix_of(omq_buf_view(&topic)),
                              true) == OMQ_OK) {
            omq_branch_retain_key(key, &branch);
            omq_event_slot(slot, key);
            omq_wipe(key, sizeof key);
            const struct omq_event *held = find(ctx, slot);
            outdated = held &&
                       (held->generation < event->generation || omq_event_move(held, NULL)) &&
                       time_of(space, held) > time;
        }
        omq_branch_free(&branch);
    }
    omq_buf_free(&topic);
    return outdated;
}
