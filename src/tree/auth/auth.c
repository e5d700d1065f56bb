/* Which generation's key a peer must prove. Only this node's own keys and a record that the owner
 * signed decide that, and never a peer's word. */

#include "tree/auth/auth_events.h"
#include "tree/auth/auth_links.h"

#define DELIVER_EVERY (10 * OMQ_SECOND)

/* An owner that led the change would show its neighbours who it is. So it lets the record take its
 * walk like any event, and follows the first of them that has it. */
static bool owner_waits(struct omq_auth *a, uint32_t generation) {
    bool linked = false;
    for (const struct omq_auth_link *link = a->links; link; link = link->next) {
        if (link->proven >= generation && link->heard.demanded >= generation)
            return false;
        linked = linked || link->admitted;
    }
    if (!a->grace_ends)
        a->grace_ends = a->now + OMQ_AUTH_OWNER_GRACE;
    return linked && a->now < a->grace_ends;
}

static uint32_t newest(const struct omq_auth *a) {
    uint32_t generation = omq_auth_in_force(a);
    return OMQ_MAX(generation, a->announced.generation);
}

/* Raises the demand if that is due, and holds the links that no longer meet it. */
static void review(struct omq_auth *a) {
    uint32_t generation = newest(a);
    if (generation > a->demanded && !(a->config.keys.is_owner && owner_waits(a, generation))) {
        a->demanded = generation;
        a->grace_ends = 0;
    }
    omq_auth_links_check(a);
}

/* After a crash the owner may demand a generation for which it holds no record. Nobody could then
 * link to it again, so it makes one. */
static void replace_missing_record(struct omq_auth *a) {
    const struct omq_auth_keys *keys = &a->config.keys;
    struct omq_buf event = {0};
    if (!keys->is_owner || a->demanded <= OMQ_MAX(a->announced.generation, 1U))
        return;
    keys->announce(keys->ctx, a->demanded, &event);
    omq_auth_adopt(a, omq_buf_view(&event), omq_auth_inspect(a, omq_buf_view(&event)));
    omq_buf_free(&event);
}

/* A rekeyer ignores a record while its grant seems to have expired. With no link left, the tree
 * would not show it again. */
static omq_time deliver_at(const struct omq_auth *a) {
    bool awaits_answer = omq_auth_awaited(a) && a->deliver_at != 0;
    return a->announced.generation > omq_auth_in_force(a) && !a->config.keys.is_relay &&
                   !awaits_answer
               ? a->deliver_at
               : OMQ_NEVER;
}

void omq_auth_work(struct omq_auth *a, omq_time now) {
    a->now = OMQ_MAX(a->now, now);
    /* First, since it may hold our key, and a node without that gives up its links. */
    if (a->now >= deliver_at(a)) {
        a->deliver_at = a->now + DELIVER_EVERY;
        omq_auth_events_deliver(a, omq_buf_view(&a->record));
    }
    review(a);
    replace_missing_record(a);
    omq_auth_events_work(a);
    omq_auth_links_work(a);
}

omq_time omq_auth_deadline(const struct omq_auth *a) {
    omq_time deadline = omq_time_min(omq_auth_links_deadline(a), omq_auth_events_deadline(a));
    deadline = omq_time_min(deadline, deliver_at(a));
    return a->grace_ends ? omq_time_min(deadline, a->grace_ends) : deadline;
}

struct omq_auth_status omq_auth_status(const struct omq_auth *a) {
    struct omq_auth_status status = {a->demanded, omq_auth_has_key(a), a->claimed};
    for (const struct omq_auth_link *link = a->links; link; link = link->next)
        status.guests += !link->admitted;
    return status;
}

struct omq_auth *omq_auth_new(const struct omq_auth_config *config) {
    struct omq_auth *a = omq_alloc(1, sizeof *a);
    a->config = *config;
    a->config.record = (struct omq_bytes){0};
    omq_auth_keep(a, config->record, omq_auth_inspect(a, config->record));
    a->demanded = newest(a);
    return a;
}

void omq_auth_free(struct omq_auth *a) {
    if (!a)
        return;
    OMQ_ASSERT(!a->links);
    a->config.outbox->filter = (struct omq_outbox_filter){0};
    omq_buf_free(&a->own_ask);
    omq_buf_free(&a->cell);
    omq_buf_free(&a->record);
    omq_wipe_free(a, sizeof *a);
}

/* --- The listener that the tree calls. It sends as soon as that returns, so links are held here,
 * before anything of a new generation can leave by them. --- */

static const struct omq_network_listener *rekey_of(void *ctx) {
    return &((struct omq_auth *)ctx)->config.rekey;
}

static bool is_control(struct omq_event *event, struct omq_bytes bytes) {
    return omq_event_parse(event, bytes) == OMQ_OK && event->generation == 0;
}

static void on_deliver(void *ctx, struct omq_cursor at, struct omq_bytes bytes) {
    struct omq_auth *a = ctx;
    struct omq_event event;
    a->config.cursor = at;
    rekey_of(a)->deliver(rekey_of(a)->ctx, at, bytes);
    if (is_control(&event, bytes)) {
        omq_auth_events_observe(a, bytes);
        review(a);
    }
}

static void on_advanced(void *ctx, struct omq_cursor to) {
    ((struct omq_auth *)ctx)->config.cursor = to;
    rekey_of(ctx)->advanced(rekey_of(ctx)->ctx, to);
}

static void on_gap(void *ctx) {
    rekey_of(ctx)->gap(rekey_of(ctx)->ctx);
}

/* The rekeyer looks at the record every second, and checking its signature once is enough. */
static void on_answer(void *ctx, uint64_t lookup, uint64_t position, struct omq_bytes bytes) {
    struct omq_auth *a = ctx;
    struct omq_event event;
    rekey_of(a)->answer(rekey_of(a)->ctx, lookup, position, bytes);
    if (is_control(&event, bytes) && memcmp(event.id, a->inspected, OMQ_ID_LEN) != 0) {
        if (omq_auth_events_observe(a, bytes).kind == OMQ_AUTH_RECORD)
            memcpy(a->inspected, event.id, OMQ_ID_LEN);
        review(a);
    }
}

static void on_answered(void *ctx, uint64_t lookup, bool complete) {
    rekey_of(ctx)->answered(rekey_of(ctx)->ctx, lookup, complete);
}

struct omq_network_listener omq_auth_listener(struct omq_auth *a) {
    return (struct omq_network_listener){.ctx = a,
                                         .deliver = on_deliver,
                                         .advanced = on_advanced,
                                         .gap = on_gap,
                                         .answer = on_answer,
                                         .answered = on_answered};
}
