#include "mixnet/client/mailbox/mailbox_reader.h"

#include "mixnet/client/mailbox/inbox.h"
#include "mixnet/client/mailbox/receipts.h"

/* Changes pile up while the network is away; past this it is shorter to start a new mailbox. */
#define MAX_CHANGES (2 * (OMQ_NETWORK_MAX_SUBSCRIPTIONS + OMQ_NETWORK_MAX_LOOKUPS))

struct omq_mailbox_reader {
    struct omq_mix_link *link;
    struct omq_subscriber *subscriber;
    struct omq_mailbox_changes changes;
    struct omq_receipts receipts;
    struct omq_fetch_window fetches;
    struct omq_inbox inbox;
    uint64_t incarnation;
    bool asking_clock;
    bool more_waits; /* the last fetch came back full */
    struct omq_buf data;
};

/* Opens a new mailbox from the cursor. */
static void reopen(struct omq_mailbox_reader *r) {
    omq_mailbox_changes_reopen(&r->changes, r->subscriber);
    omq_inbox_reset(&r->inbox);
    r->receipts = (struct omq_receipts){0};
    r->incarnation = 0;
    r->subscriber->stale = false;
}

void omq_mailbox_reader_restart(struct omq_mailbox_reader *r) {
    r->fetches = (struct omq_fetch_window){0};
    r->asking_clock = r->more_waits = false;
    reopen(r);
}

struct omq_mailbox_reader *omq_mailbox_reader_new(const struct omq_mix_client_config *config,
                                                  struct omq_subscriber *subscriber) {
    struct omq_mailbox_reader *r = omq_alloc(1, sizeof *r);
    *r = (struct omq_mailbox_reader){
        config->link, subscriber, {config->rng}, .inbox = {subscriber, &r->changes}};
    reopen(r);
    return r;
}

void omq_mailbox_reader_free(struct omq_mailbox_reader *r) {
    if (!r)
        return;
    omq_mailbox_changes_clear(&r->changes);
    omq_inbox_reset(&r->inbox);
    omq_buf_free(&r->data);
    omq_wipe_free(r, sizeof *r);
}

void omq_mailbox_reader_add(struct omq_mailbox_reader *r, struct omq_interest *interest) {
    omq_mailbox_changes_add(&r->changes, interest);
    r->subscriber->stale |= r->changes.queue.len > MAX_CHANGES;
}

/* A cancel would wait behind the very change that the matcher has no room for. */
void omq_mailbox_reader_remove(struct omq_mailbox_reader *r, struct omq_interest *interest,
                               bool full) {
    omq_mailbox_changes_cancel(&r->changes, interest);
    r->subscriber->stale |= full && !interest->key.is_lookup && r->changes.barriers.len > 0;
}

bool omq_mailbox_reader_is_subscribed(const struct omq_mailbox_reader *r) {
    return r->changes.barriers.len == 0;
}

/* --- Requests --- */

/* Any reply has the matcher's clock. Other spaces may leave no slot to cover, so it asks for one.
 */
bool omq_mailbox_reader_write_control(struct omq_mailbox_reader *r, struct omq_request *request,
                                      struct omq_pending_request *pending) {
    if (r->changes.awaits_clock && !r->asking_clock)
        return pending->opened = r->asking_clock = true;
    return omq_mailbox_changes_next(&r->changes, omq_mix_link_room(r->link), &r->data, request,
                                    pending);
}

bool omq_mailbox_reader_is_behind(const struct omq_mailbox_reader *r) {
    return r->more_waits || r->changes.barriers.len > 0 || r->subscriber->count[1] > 0;
}

/* A fetch that overtook the change that opens the mailbox would only be refused. */
omq_time omq_mailbox_reader_fetch_at(const struct omq_mailbox_reader *r) {
    if (r->changes.acknowledged == 0)
        return OMQ_NEVER;
    return omq_fetch_window_has_room(&r->fetches) ? 0 : omq_receipts_deadline(&r->receipts);
}

void omq_mailbox_reader_write_fetch(struct omq_mailbox_reader *r, struct omq_request *request,
                                    struct omq_pending_request *pending, omq_time now) {
    omq_receipts_next(&r->receipts, r->inbox.consumed, now, request, pending);
    memcpy(request->id, r->changes.mailbox, OMQ_ID_LEN);
    pending->generation = r->changes.generation;
    pending->opened = true;
    r->fetches.pending++;
}

/* --- Replies --- */

static bool names_mailbox(const struct omq_mailbox_reader *r,
                          const struct omq_pending_request *pending) {
    return (pending->kind == OMQ_REQUEST_FETCH || pending->kind == OMQ_REQUEST_CONTROL) &&
           pending->generation == r->changes.generation;
}

void omq_mailbox_reader_receive(struct omq_mailbox_reader *r,
                                const struct omq_pending_request *pending,
                                const struct omq_reply *reply) {
    if (names_mailbox(r, pending) && reply->incarnation) {
        if (r->incarnation == 0)
            r->incarnation = reply->incarnation;
        if (pending->slot == OMQ_SLOT_FETCH && reply->incarnation == r->incarnation &&
            reply->status == OMQ_REPLY_OK)
            omq_inbox_add(&r->inbox, reply);
    }
    if (r->subscriber->count[0] == 0)
        omq_inbox_skip(&r->inbox, reply->head);
}

static void settle_mailbox(struct omq_mailbox_reader *r, const struct omq_pending_request *pending,
                           omq_time now) {
    const struct omq_reply *reply = &pending->reply;
    if ((reply->status == OMQ_REPLY_UNKNOWN && pending->opened) ||
        (reply->incarnation && reply->incarnation != r->incarnation))
        reopen(r);
    else if (pending->kind == OMQ_REQUEST_CONTROL)
        omq_mailbox_changes_settle(&r->changes, pending);
    else /* Replies overtake each other, so a missing segment may still be on its way. */
        omq_receipts_settle(&r->receipts, pending,
                            now + omq_window_timeout(omq_mix_link_window(r->link)));
}

void omq_mailbox_reader_settle(struct omq_mailbox_reader *r,
                               const struct omq_pending_request *pending, omq_time now) {
    const struct omq_reply *reply = &pending->reply;
    size_t room = omq_reply_room(omq_mix_link_params(r->link));
    struct omq_clock_reading clock = {reply->run, reply->clock, now};
    if (pending->kind == OMQ_REQUEST_NOOP && pending->opened)
        r->asking_clock = false;
    if (pending->kind == OMQ_REQUEST_FETCH && pending->replied)
        r->more_waits = reply->data.len == room;
    if (reply->log != 0 && omq_mailbox_changes_set_clock(&r->changes, clock))
        reopen(r);
    if (pending->kind == OMQ_REQUEST_FETCH && !pending->settled)
        omq_fetch_window_settle(&r->fetches, reply->data.len, room,
                                omq_window_is_queueing(omq_mix_link_window(r->link)));
    if (names_mailbox(r, pending))
        settle_mailbox(r, pending, now);
}

void omq_mailbox_reader_work(struct omq_mailbox_reader *r) {
    omq_inbox_drain(&r->inbox);
    if (r->subscriber->stale)
        reopen(r);
}
