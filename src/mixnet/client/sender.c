#include "mixnet/client/sender.h"

#define MAX_TAKEN (32 * OMQ_MIB)
#define LENGTH_LEN 4 /* an upload is a row of length:u32 | submission */

struct fragment {
    enum { REPEAT, FLYING, HELD } state;
    struct omq_buf data;
};

static void take(struct omq_sender *s, size_t room) {
    while (s->uncut_bytes < room && s->outbox->in_flight_bytes < MAX_TAKEN) {
        const struct omq_in_flight *sent = omq_outbox_take(s->outbox);
        if (!sent) {
            s->busy_since = 0;
            return;
        }
        s->uncut_bytes += LENGTH_LEN + sent->submission.len;
        if (s->observer.see)
            omq_observer_event(s->observer, (struct omq_observation){s->busy_since},
                               sent->submission);
    }
}

static void cut(struct omq_sender *s, size_t room) {
    struct fragment *fragment = omq_alloc(1, sizeof *fragment);
    for (size_t left = OMQ_MIN(room, s->uncut_bytes); left > 0;) {
        const struct omq_in_flight *sent = omq_deque_at(&s->outbox->in_flight, s->cut_index);
        uint8_t length[8];
        omq_store_u64(length, sent->submission.len);
        bool in_length = s->cut_offset < LENGTH_LEN;
        struct omq_bytes part = in_length ? OMQ_BYTES(length + 4, LENGTH_LEN) : sent->submission;
        size_t from = in_length ? s->cut_offset : s->cut_offset - LENGTH_LEN;
        size_t n = OMQ_MIN(left, part.len - from);
        omq_buf_put(&fragment->data, part.data + from, n);
        left -= n;
        s->cut_offset += n;
        if (s->cut_offset == LENGTH_LEN + sent->submission.len) {
            s->cut_index++;
            s->cut_offset = 0;
        }
    }
    s->uncut_bytes -= fragment->data.len;
    omq_deque_push(&s->fragments, fragment);
    s->to_repeat++;
}

bool omq_sender_next(struct omq_sender *s, size_t room, bool whole, struct omq_request *request,
                     struct omq_pending_request *pending) {
    size_t at = 0;
    if (s->to_repeat == 0 && s->fragments.len < OMQ_WINDOW) {
        take(s, room);
        at = s->fragments.len;
        if (s->uncut_bytes >= (whole ? room : 1))
            cut(s, room);
    }
    if (s->to_repeat > 0) {
        struct fragment *fragment;
        while ((fragment = omq_deque_at(&s->fragments, at))->state != REPEAT)
            at++;
        fragment->state = FLYING;
        s->to_repeat--;
        request->data = omq_buf_view(&fragment->data);
    } else if (s->flying > 0 || s->cut_index == 0) {
        return false;
    } else {
        /* The matcher has every fragment, so an empty one asks whether they are committed. */
        at = s->fragments.len;
    }
    s->flying++;
    request->kind = OMQ_REQUEST_PUBLISH;
    memcpy(request->id, s->upload, OMQ_ID_LEN);
    request->number = s->first_fragment + at;
    pending->generation = s->generation;
    pending->number = request->data.len > 0 ? request->number : UINT64_MAX;
    return true;
}

static void drop_fragment(struct omq_sender *s) {
    struct fragment *fragment = omq_deque_pop(&s->fragments);
    omq_buf_free(&fragment->data);
    free(fragment);
    s->first_fragment++;
}

static void commit(struct omq_sender *s, const struct omq_reply *reply) {
    if (reply->detail > s->refused) {
        s->not_stored += reply->detail - s->refused;
        s->refused = reply->detail;
    }
    if (reply->count <= s->committed || reply->count - s->committed > s->cut_index)
        return;
    size_t count = reply->count - s->committed;
    s->committed = reply->count;
    s->cut_index -= count;
    omq_outbox_commit(s->outbox, count, (struct omq_cursor){reply->log, reply->head});
    if (s->cut_index == 0 && s->cut_offset == 0)
        omq_sender_restart(s);
}

static void settle_fragment(struct omq_sender *s, uint64_t number, bool held) {
    struct fragment *fragment = number >= s->first_fragment
                                    ? omq_deque_at(&s->fragments, number - s->first_fragment)
                                    : NULL;
    if (!fragment || fragment->state == HELD)
        return;
    s->to_repeat -= fragment->state == REPEAT;
    fragment->state = held ? HELD : REPEAT;
    s->to_repeat += !held;
    while ((fragment = omq_deque_at(&s->fragments, 0)) && fragment->state == HELD)
        drop_fragment(s);
}

void omq_sender_settle(struct omq_sender *s, const struct omq_pending_request *pending) {
    const struct omq_reply *reply = &pending->reply;
    if (pending->generation != s->generation)
        return;
    s->flying -= !pending->settled;
    if (reply->incarnation && s->incarnation && reply->incarnation != s->incarnation) {
        omq_sender_restart(s);
        return;
    }
    settle_fragment(s, pending->number, reply->incarnation && reply->status == OMQ_REPLY_OK);
    if (reply->incarnation) {
        s->incarnation = reply->incarnation;
        commit(s, reply);
    }
}

void omq_sender_restart(struct omq_sender *s) {
    while (s->fragments.len > 0)
        drop_fragment(s);
    s->generation++;
    omq_rng_fill(s->rng, s->upload, OMQ_ID_LEN);
    s->cut_index = s->cut_offset = s->to_repeat = s->flying = 0;
    s->incarnation = s->committed = s->refused = s->first_fragment = 0;
    s->uncut_bytes = s->outbox->in_flight_bytes + LENGTH_LEN * s->outbox->in_flight.len;
}

void omq_sender_clear(struct omq_sender *s) {
    while (s->fragments.len > 0)
        drop_fragment(s);
    omq_deque_free(&s->fragments);
}
