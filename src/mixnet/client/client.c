#include "mixnet/client/client.h"

#include "mixnet/client/sender.h"

struct omq_mix_client {
    uint8_t space[OMQ_ID_LEN];
    struct omq_mix_link *link;
    struct omq_mix_link_user user;
    struct omq_sender sender;
    struct omq_mix_reader *reader;
    bool control_last; /* changes to what is read, and events, take turns */
    bool outbox_woke;
};

static bool write_publish(struct omq_mix_client *c, bool whole, struct omq_request *request,
                          struct omq_pending_request *pending) {
    size_t room = omq_request_room(omq_mix_link_params(c->link)->packet);
    bool written =
        (!c->control_last && omq_mix_reader_write_control(c->reader, request, pending)) ||
        omq_sender_next(&c->sender, room, whole, request, pending) ||
        omq_mix_reader_write_control(c->reader, request, pending);
    c->control_last = request->kind == OMQ_REQUEST_CONTROL;
    return written;
}

static bool write_request(void *ctx, bool whole, struct omq_request *request,
                          struct omq_pending_request *pending) {
    struct omq_mix_client *c = ctx;
    bool written = pending->fetch_slot ? omq_mix_reader_write_fetch(c->reader, request, pending)
                                       : write_publish(c, whole, request, pending);
    if (written)
        memcpy(request->space, c->space, OMQ_ID_LEN);
    return written;
}

static omq_time fetch_at(void *ctx) {
    return omq_mix_reader_fetch_at(((struct omq_mix_client *)ctx)->reader);
}

static void receive(void *ctx, struct omq_pending_request *pending, const struct omq_reply *reply) {
    omq_mix_reader_receive(((struct omq_mix_client *)ctx)->reader, pending, reply);
}

static void settle(void *ctx, const struct omq_pending_request *pending, omq_time now) {
    struct omq_mix_client *c = ctx;
    if (omq_mix_reader_sees_new_log(c->reader, pending)) {
        omq_mix_link_disown(c->link, &c->user);
        omq_outbox_restart(c->sender.outbox);
        omq_sender_restart(&c->sender);
        omq_mix_reader_change_log(c->reader, pending, now);
        return;
    }
    omq_mix_reader_settle(c->reader, pending, now);
    if (pending->kind == OMQ_REQUEST_PUBLISH)
        omq_sender_settle(&c->sender, pending);
}

static void restart(void *ctx) {
    struct omq_mix_client *c = ctx;
    omq_sender_restart(&c->sender);
    omq_mix_reader_restart(c->reader);
}

static void work(void *ctx, omq_time now) {
    struct omq_mix_client *c = ctx;
    if (c->outbox_woke && !c->sender.busy_since)
        c->sender.busy_since = now;
    c->outbox_woke = false;
    omq_mix_reader_work(c->reader, now);
}

static void on_outbox(void *ctx) {
    struct omq_mix_client *c = ctx;
    c->outbox_woke = true;
    omq_mix_link_wake(c->link);
}

struct omq_mix_client *omq_mix_client_new(const uint8_t space[static OMQ_ID_LEN],
                                          struct omq_outbox *outbox,
                                          const struct omq_mix_reader_config *config) {
    struct omq_mix_client *c = omq_alloc(1, sizeof *c);
    memcpy(c->space, space, OMQ_ID_LEN);
    c->link = config->link;
    c->user = (struct omq_mix_link_user){.ctx = c,
                                         .write = write_request,
                                         .fetch_at = fetch_at,
                                         .receive = receive,
                                         .settle = settle,
                                         .restart = restart,
                                         .work = work};
    c->sender = (struct omq_sender){outbox, config->rng, config->observer};
    omq_sender_restart(&c->sender);
    c->reader = omq_mix_reader_new(config);
    outbox->network = (struct omq_waker){.ctx = c, .wake = on_outbox};
    omq_mix_link_add(c->link, &c->user);
    return c;
}

void omq_mix_client_free(struct omq_mix_client *c) {
    if (!c)
        return;
    omq_mix_link_remove(c->link, &c->user);
    c->sender.outbox->network = (struct omq_waker){0};
    omq_mix_reader_free(c->reader);
    omq_sender_clear(&c->sender);
    omq_wipe_free(c, sizeof *c);
}

struct omq_network omq_mix_client_network(struct omq_mix_client *c) {
    return omq_mix_reader_network(c->reader);
}

struct omq_mix_status omq_mix_client_status(const struct omq_mix_client *c, omq_time now) {
    struct omq_mix_status status = omq_mix_link_status(c->link, now);
    omq_mix_reader_status(c->reader, &status);
    status.not_stored = c->sender.not_stored;
    return status;
}
