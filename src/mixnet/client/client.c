#include "mixnet/client/client.h"

#include "mixnet/client/sender.h"

/* An event carries the wall clock's time. Far from the true one, it could arrive expired or outside
 * its grant, so it waits until the clock is set. The margin covers a clock randomised on purpose.
 */
#define MAX_CLOCK_ERROR (5 * OMQ_MINUTE)

struct omq_mix_client {
    uint8_t space[OMQ_ID_LEN];
    struct omq_mix_link *link;
    struct omq_mix_link_user user;
    struct omq_sender sender;
    struct omq_mix_reader *reader;
    omq_time warm_up[2];
    omq_time online_since, warm_at; /* the second follows from the first */
    bool control_last;              /* changes to what is read, and events, take turns */
    bool outbox_woke;
};

static bool is_clock_wrong(const struct omq_mix_client *c) {
    int64_t offset = omq_mix_link_status(c->link).clock_offset;
    return offset > (int64_t)MAX_CLOCK_ERROR || offset < -(int64_t)MAX_CLOCK_ERROR;
}

static bool write_publish(struct omq_mix_client *c, bool whole, struct omq_request *request,
                          struct omq_pending_request *pending) {
    bool steady = omq_mix_link_params(c->link)->pace == OMQ_PACE_STEADY;
    struct omq_sender_slot slot = {omq_mix_link_room(c->link), whole, steady};
    bool written =
        (!c->control_last && omq_mix_reader_write_control(c->reader, request, pending)) ||
        (!is_clock_wrong(c) && omq_sender_next(&c->sender, slot, request, pending)) ||
        omq_mix_reader_write_control(c->reader, request, pending);
    c->control_last =
        written && (request->kind == OMQ_REQUEST_CONTROL || request->kind == OMQ_REQUEST_NOOP);
    return written;
}

static bool write_request(void *ctx, bool whole, struct omq_request *request,
                          struct omq_pending_request *pending) {
    struct omq_mix_client *c = ctx;
    if (omq_mix_link_elapsed(c->link) < c->warm_at)
        return false;
    bool written = pending->slot == OMQ_SLOT_FETCH
                       ? omq_mix_reader_write_fetch(c->reader, request, pending)
                       : write_publish(c, whole, request, pending);
    if (request->kind != OMQ_REQUEST_NOOP)
        memcpy(request->space, c->space, OMQ_ID_LEN);
    return written;
}

static bool is_behind(void *ctx) {
    return omq_mix_reader_is_behind(((struct omq_mix_client *)ctx)->reader);
}

static omq_time deadline(void *ctx) {
    const struct omq_mix_client *c = ctx;
    return omq_mix_link_elapsed(c->link) < c->warm_at ? c->warm_at
                                                      : omq_mix_reader_fetch_at(c->reader);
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
    if (pending->kind == OMQ_REQUEST_PUBLISH || pending->kind == OMQ_REQUEST_RESUME)
        omq_sender_settle(&c->sender, pending);
}

static void restart(void *ctx) {
    struct omq_mix_client *c = ctx;
    omq_sender_restart(&c->sender);
    omq_mix_reader_restart(c->reader);
}

static void work(void *ctx, omq_time now) {
    struct omq_mix_client *c = ctx;
    if (c->online_since != omq_mix_link_online_since(c->link)) {
        omq_time longest = c->warm_up[omq_mix_link_params(c->link)->pace];
        c->online_since = omq_mix_link_online_since(c->link);
        c->warm_at = longest ? c->online_since + omq_rng_below(c->sender.rng, longest) : 0;
    }
    if (c->outbox_woke && !c->sender.busy_since)
        c->sender.busy_since = omq_mix_link_utc(c->link);
    c->outbox_woke = false;
    omq_mix_reader_work(c->reader, now);
}

static void on_outbox(void *ctx) {
    struct omq_mix_client *c = ctx;
    c->outbox_woke = true;
    omq_mix_link_wake(c->link);
}

struct omq_mix_client *omq_mix_client_new(const struct omq_mix_client_config *config) {
    struct omq_mix_client *c = omq_alloc(1, sizeof *c);
    struct omq_outbox *outbox = config->outbox;
    memcpy(c->space, config->space, OMQ_ID_LEN);
    memcpy(c->warm_up, config->warm_up, sizeof c->warm_up);
    c->link = config->reader.link;
    c->user = (struct omq_mix_link_user){.ctx = c,
                                         .write = write_request,
                                         .is_behind = is_behind,
                                         .deadline = deadline,
                                         .receive = receive,
                                         .settle = settle,
                                         .restart = restart,
                                         .work = work};
    c->sender = (struct omq_sender){outbox, config->reader.rng, config->reader.observer};
    omq_sender_restart(&c->sender);
    c->reader = omq_mix_reader_new(&config->reader);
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

struct omq_mix_status omq_mix_client_status(const struct omq_mix_client *c) {
    struct omq_mix_status status = omq_mix_link_status(c->link);
    status.clock_wrong = is_clock_wrong(c);
    status.warming_up = omq_mix_link_elapsed(c->link) < c->warm_at;
    status.warm_up = omq_time_since(c->warm_at, c->online_since);
    omq_mix_reader_status(c->reader, &status);
    status.not_stored = c->sender.not_stored;
    return status;
}
