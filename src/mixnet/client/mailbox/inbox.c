#include "mixnet/client/mailbox/inbox.h"

void omq_inbox_skip(struct omq_inbox *inbox, uint64_t position) {
    position = OMQ_MIN(position, inbox->subscriptions->barrier);
    if (position <= inbox->cursor.position)
        return;
    inbox->cursor.position = position;
    inbox->head = OMQ_MAX(inbox->head, position);
    inbox->listener->advanced(inbox->listener->ctx, inbox->cursor);
}

void omq_inbox_report_gap(struct omq_inbox *inbox) {
    inbox->gaps++;
    inbox->listener->gap(inbox->listener->ctx);
}

static void take_answer(struct omq_inbox *inbox, const struct omq_record *record) {
    const struct omq_network_listener *listener = inbox->listener;
    struct omq_mailbox_subscription *lookup =
        omq_subscriptions_lookup(inbox->subscriptions, record->subject);
    if (!lookup)
        return;
    uint64_t id = lookup->key.id;
    if (record->kind == OMQ_RECORD_ANSWERED) {
        bool spoilt = lookup->spoilt;
        omq_subscriptions_answered(inbox->subscriptions, lookup);
        if (!spoilt)
            listener->answered(listener->ctx, id, record->position == 1);
    } else if (lookup->change.kind == OMQ_CHANGE_RETAINED &&
               record->position > inbox->subscriptions->barrier) {
        lookup->spoilt = true; /* it would overtake its own delivery */
    } else {
        listener->answer(listener->ctx, id, record->position, record->event);
    }
}

/* An open answer may have left out a value because it moved. */
static void drop_event(struct omq_inbox *inbox, struct omq_bytes bytes) {
    struct omq_event event;
    if (omq_event_parse(&event, bytes) != OMQ_OK || !omq_event_move(&event, NULL))
        return;
    for (struct omq_mailbox_subscription *sub = inbox->subscriptions->table; sub;
         sub = sub->hh.next)
        sub->spoilt |= sub->change.kind == OMQ_CHANGE_RETAINED;
}

static void take_record(struct omq_inbox *inbox, const struct omq_record *record) {
    bool news = record->position > inbox->cursor.position;
    switch (record->kind) {
    case OMQ_RECORD_EVENT:
        if (news && record->position <= inbox->subscriptions->barrier) {
            inbox->cursor.position = record->position;
            inbox->head = OMQ_MAX(inbox->head, record->position);
            omq_observer_delivery(inbox->observer, (struct omq_observation){0}, record->event);
            inbox->listener->deliver(inbox->listener->ctx, inbox->cursor, record->event);
        } else if (news) {
            drop_event(inbox, record->event);
        }
        break;
    case OMQ_RECORD_APPLIED:
        omq_subscriptions_applied(inbox->subscriptions, record->subject);
        break;
    case OMQ_RECORD_GAP:
        if (news) {
            omq_inbox_report_gap(inbox);
            omq_inbox_skip(inbox, record->position);
        }
        break;
    default:
        take_answer(inbox, record);
    }
}

static void drop_segment(struct omq_buf **slot) {
    if (*slot)
        omq_buf_free(*slot);
    free(*slot);
    *slot = NULL;
}

static bool is_flowing(const struct omq_inbox *inbox) {
    return !inbox->paused && !inbox->broken;
}

void omq_inbox_drain(struct omq_inbox *inbox) {
    while (is_flowing(inbox)) {
        struct omq_reader r = omq_reader_of(omq_buf_view(&inbox->stream));
        struct omq_record record;
        enum omq_err err = OMQ_OK;
        while (is_flowing(inbox) && (err = omq_record_read(&r, &record)) == OMQ_OK)
            take_record(inbox, &record);
        inbox->broken |= err == OMQ_ERR_MALFORMED;
        omq_buf_drop(&inbox->stream, inbox->stream.len - r.left);
        if (inbox->stream.len == 0 && inbox->stream.cap > 2 * OMQ_MAX_PACKET)
            omq_buf_free(&inbox->stream);

        struct omq_buf **next = &inbox->early[inbox->consumed % OMQ_WINDOW];
        if (!*next || !is_flowing(inbox))
            break;
        omq_buf_put(&inbox->stream, (*next)->data, (*next)->len);
        drop_segment(next);
        inbox->consumed++;
    }
}

void omq_inbox_add(struct omq_inbox *inbox, const struct omq_reply *reply) {
    if (reply->data.len == 0) {
        if (reply->count == inbox->consumed && inbox->stream.len == 0 && is_flowing(inbox))
            omq_inbox_skip(inbox, reply->detail);
        return;
    }
    struct omq_buf **slot = &inbox->early[reply->detail % OMQ_WINDOW];
    if (reply->detail < inbox->consumed || reply->detail - inbox->consumed >= OMQ_WINDOW || *slot)
        return;
    *slot = omq_alloc(1, sizeof **slot);
    omq_buf_put(*slot, reply->data.data, reply->data.len);
    omq_inbox_drain(inbox);
}

void omq_inbox_reset(struct omq_inbox *inbox) {
    for (size_t i = 0; i < OMQ_WINDOW; i++)
        drop_segment(&inbox->early[i]);
    omq_buf_free(&inbox->stream);
    inbox->consumed = 0;
    inbox->broken = false;
}
