#include "space/retained.h"

#include "space/seal.h"

/* Writers' clocks differ, so times in one period count as equal. A margin behind the value held
 * would let an old one come back in steps. A record has only one writer. */
#define PERIOD 300 /* seconds */

struct value {
    enum omq_err err;
    struct omq_buf topic;
    uint64_t time; /* 0 if it is for an audience without us */
};

static struct value inspect(struct omq_space *space, const struct omq_event *event) {
    struct value value = {0};
    struct omq_buf storage = {0};
    struct omq_message message = {0};
    enum omq_err err = event->generation == 0
                           ? omq_space_open_control(&message, &storage, space, event)
                           : omq_space_open(&message, &storage, space, event->whole);
    omq_buf_put(&value.topic, message.topic.data, message.topic.len);
    value.err = err == OMQ_ERR_DENIED ? omq_space_topic_of(&value.topic, space, event) : err;
    value.time = message.time;
    /* Every member may write an ask, and could aim it at the record's slot. */
    if (event->generation == 0 && omq_bytes_equal(message.topic, omq_bytes_of(OMQ_ASK_TOPIC)))
        value.err = OMQ_ERR_AUTH;
    omq_buf_free(&storage);
    return value;
}

/* Where nothing is signed, every member has every right. */
static bool is_protected(const struct omq_space *space, const struct omq_event *event) {
    return event->generation == 0 || space->guarded;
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
        may = fresh.err == OMQ_OK && offered->generation == held->generation &&
              omq_bytes_equal(omq_buf_view(&old.topic), omq_buf_view(&fresh.topic)) &&
              (fresh.time == 0 ||
               fresh.time >= old.time - (held->generation ? old.time % PERIOD : 0));
    omq_buf_free(&old.topic);
    omq_buf_free(&fresh.topic);
    return may;
}

bool omq_space_may_move(struct omq_space *space, const struct omq_event *source,
                        const struct omq_event *move) {
    if (!is_protected(space, source))
        return true;
    struct value old = inspect(space, source), fresh = inspect(space, move);
    bool may = old.err != OMQ_OK ||
               (fresh.err == OMQ_OK &&
                omq_bytes_equal(omq_buf_view(&old.topic), omq_buf_view(&fresh.topic)));
    omq_buf_free(&old.topic);
    omq_buf_free(&fresh.topic);
    return may;
}
