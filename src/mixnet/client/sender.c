#include "mixnet/client/sender.h"

#define MAX_TAKEN (32 * OMQ_MIB)

struct submission {
    uint64_t serial;
    struct omq_buf framed;
};

struct fragment {
    enum { REPEAT, FLYING, HELD } state;
    struct omq_buf data;
};

static void take(struct omq_sender *s, size_t room) {
    struct omq_bytes bytes;
    uint64_t serial;
    while (!s->outbox_empty && s->uncut_bytes < room && s->taken_bytes < MAX_TAKEN) {
        s->outbox_empty = !s->listener->next(s->listener->ctx, &serial, &bytes);
        if (s->outbox_empty)
            break;
        struct submission *submission = omq_alloc(1, sizeof *submission);
        submission->serial = serial;
        omq_buf_bytes32(&submission->framed, bytes);
        omq_deque_push(&s->taken, submission);
        s->taken_bytes += submission->framed.len;
        s->uncut_bytes += submission->framed.len;
    }
}

static void cut(struct omq_sender *s, size_t room) {
    struct fragment *fragment = omq_alloc(1, sizeof *fragment);
    uint8_t *out = omq_buf_extend(&fragment->data, OMQ_MIN(room, s->uncut_bytes));
    for (size_t done = 0; done < fragment->data.len;) {
        const struct submission *submission = omq_deque_at(&s->taken, s->cut_index);
        size_t n = OMQ_MIN(fragment->data.len - done, submission->framed.len - s->cut_offset);
        memcpy(out + done, submission->framed.data + s->cut_offset, n);
        done += n;
        s->cut_offset += n;
        if (s->cut_offset == submission->framed.len) {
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

static uint64_t drop_submission(struct omq_sender *s) {
    struct submission *submission = omq_deque_pop(&s->taken);
    uint64_t serial = submission->serial;
    s->taken_bytes -= submission->framed.len;
    omq_buf_free(&submission->framed);
    free(submission);
    return serial;
}

static void commit(struct omq_sender *s, const struct omq_reply *reply) {
    uint64_t serial = 0;
    if (reply->detail > s->refused) {
        s->not_stored += reply->detail - s->refused;
        s->refused = reply->detail;
    }
    if (reply->count <= s->committed || reply->count - s->committed > s->cut_index)
        return;
    for (; s->committed < reply->count; s->committed++, s->cut_index--)
        serial = drop_submission(s);
    if (s->cut_index == 0 && s->cut_offset == 0)
        omq_sender_restart(s);
    s->listener->committed(s->listener->ctx, serial, (struct omq_cursor){reply->log, reply->head});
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
    s->uncut_bytes = s->taken_bytes;
}

void omq_sender_clear(struct omq_sender *s) {
    while (s->fragments.len > 0)
        drop_fragment(s);
    while (s->taken.len > 0)
        drop_submission(s);
    omq_deque_free(&s->fragments);
    omq_deque_free(&s->taken);
}
