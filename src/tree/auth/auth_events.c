/* The events of generation 0 that cross between the rekeyer, the tree and guests. A member
 * publishes its guests' asks and hands them their answers, and a guest sends its own ask to its
 * hosts. */
#include <stdlib.h>
#include <string.h>

#include "tree/auth/auth_internal.h"

#define ANSWERS_ID UINT64_MAX /* the broker and the rekeyer count up to theirs */
#define LEAST_ASK (2 * OMQ_KIB)
#define MAX_QUEUED_BYTES (8 * OMQ_MIB)
#define MAX_QUEUED_ASKS 64
#define ANSWER_TICKS 16

static const struct omq_allowance from_guests = {1.0 * OMQ_KIB, .burst = OMQ_AUTH_MAX_ASK};

static const struct omq_network_listener *rekey_of(void *ctx) {
    return &((struct omq_auth *)ctx)->config.rekey;
}

static const struct omq_network *tree_of(void *ctx) {
    return &((struct omq_auth *)ctx)->tree;
}

void omq_auth_events_deliver(struct omq_auth *a, struct omq_bytes event) {
    rekey_of(a)->deliver(rekey_of(a)->ctx, a->config.cursor, event);
}

/* Looks at an event of generation 0 on its way to or from the rekeyer. */
static struct omq_auth_control observe(struct omq_auth *a, struct omq_bytes event) {
    struct omq_auth_control control = omq_auth_inspect(a, event);
    omq_auth_adopt(a, event, control);
    if (control.kind != OMQ_AUTH_ANSWER)
        return control;
    for (struct omq_auth_link *link = a->links; link; link = link->next) {
        if (link->asking && link->token == control.token) {
            link->answer.len = 0;
            omq_buf_put(&link->answer, event.data, event.len);
        }
    }
    return control;
}

static bool is_control(struct omq_event *event, struct omq_bytes bytes) {
    return omq_event_parse(event, bytes) == OMQ_OK && event->generation == 0;
}

/* Sees a submission of the rekeyer's. Without the key, its asks go to hosts and not to the tree. */
static bool pass(void *ctx, struct omq_bytes submission) {
    struct omq_auth *a = ctx;
    struct omq_event event;
    if (omq_event_parse_submission(&event, submission) != OMQ_OK || event.generation != 0 ||
        observe(a, event.whole).kind != OMQ_AUTH_ASK || omq_auth_has_key(a))
        return true;
    a->own_token = omq_auth_awaited(a);
    a->own_ask.len = 0;
    omq_buf_u64(&a->own_ask, a->own_token);
    omq_buf_put(&a->own_ask, event.whole.data, event.whole.len);
    a->own_ask_number++;
    return false;
}

/* --- Guests' asks --- */

/* The owner has an answer at once, and that must not show. */
static omq_time answer_delay(const struct omq_tree_settings *settings) {
    return settings->pace == OMQ_PACE_STEADY
               ? (omq_time)(ANSWER_TICKS * (double)OMQ_SECOND / settings->rate)
               : OMQ_SECOND;
}

void omq_auth_events_take_ask(struct omq_auth *a, struct omq_auth_link *from,
                              struct omq_bytes message) {
    struct omq_reader r = omq_reader_of(message);
    uint64_t token = omq_reader_u64(&r);
    struct omq_bytes ask = omq_reader_rest(&r);
    if (from->admitted || !omq_auth_has_key(a) || omq_auth_inspect(a, ask).kind != OMQ_AUTH_ASK)
        return;
    if (from->ask.len == 0)
        from->asked_at = a->now;
    if (!from->asking || from->token != token) {
        from->answer_at = OMQ_NEVER;
        from->answered = false;
        omq_buf_free(&from->answer);
    }
    from->asking = true;
    from->token = token;
    from->ask.len = 0;
    omq_buf_put(&from->ask, ask.data, ask.len);
}

static double cost_of(const struct omq_auth_link *link) {
    return (double)OMQ_MAX(link->ask.len, LEAST_ASK);
}

/* The longest waiting of those that the allowance covers. */
static struct omq_auth_link *next_asker(struct omq_auth *a) {
    struct omq_auth_link *first = NULL;
    for (struct omq_auth_link *link = a->links; link; link = link->next)
        if (link->ask.len > 0 && (!first || link->asked_at < first->asked_at) &&
            omq_bucket_has(&a->from_guests, from_guests, cost_of(link), a->now))
            first = link;
    return first;
}

static void pass_ask(struct omq_auth *a, struct omq_auth_link *link) {
    struct omq_buf ask = link->ask;
    omq_bucket_spend(&a->from_guests, from_guests, cost_of(link), a->now);
    link->ask = (struct omq_buf){0};
    link->answer_at = omq_time_min(link->answer_at, a->now + answer_delay(&a->config.settings));
    const struct omq_outbox_backlog *urgent = &a->config.outbox->queues[OMQ_OUTBOX_URGENT];
    if (urgent->items.len < MAX_QUEUED_ASKS && urgent->bytes < MAX_QUEUED_BYTES)
        omq_outbox_put(a->config.outbox, OMQ_OUTBOX_URGENT, omq_buf_view(&ask));
    /* The tree never hands a node its own events. With no link it takes nothing either, so we look
     * ahead for the answer. */
    if (a->config.keys.is_owner) {
        omq_auth_events_deliver(a, omq_buf_view(&ask));
        omq_outbox_expedite(a->config.outbox);
    }
    omq_buf_free(&ask);
}

/* One subscription serves all guests, so none of them chooses what this node floods. */
static void follow_askers(struct omq_auth *a) {
    const struct omq_auth_keys *keys = &a->config.keys;
    struct omq_buf query = {0};
    bool wanted = false;
    for (const struct omq_auth_link *link = a->links; link; link = link->next)
        wanted = wanted || link->asking;
    if (wanted && !a->subscribed) {
        keys->query_answers(keys->ctx, &query);
        a->subscribed = tree_of(a)->subscribe(tree_of(a)->ctx, ANSWERS_ID, omq_buf_view(&query), 0,
                                              a->now) == OMQ_OK;
    } else if (!wanted && a->subscribed) {
        tree_of(a)->unsubscribe(tree_of(a)->ctx, ANSWERS_ID);
        a->subscribed = false;
    }
    omq_buf_free(&query);
}

void omq_auth_events_work(struct omq_auth *a) {
    follow_askers(a);
    for (struct omq_auth_link *link; (link = next_asker(a));)
        pass_ask(a, link);
    if (!omq_auth_has_key(a))
        omq_outbox_expedite(a->config.outbox);
    if (omq_auth_has_key(a) || a->own_token != omq_auth_awaited(a))
        omq_buf_free(&a->own_ask);
}

omq_time omq_auth_events_deadline(const struct omq_auth *a) {
    for (const struct omq_auth_link *link = a->links; link; link = link->next)
        if (link->ask.len > 0)
            return a->now + OMQ_SECOND;
    return OMQ_NEVER;
}

/* --- The listener that the tree calls. It sends as soon as that returns, so links are held here,
 * before anything of a new generation can leave by them. --- */

static void on_deliver(void *ctx, struct omq_cursor at, struct omq_bytes bytes) {
    struct omq_auth *a = ctx;
    struct omq_event event;
    a->config.cursor = at;
    rekey_of(a)->deliver(rekey_of(a)->ctx, at, bytes);
    if (is_control(&event, bytes)) {
        observe(a, bytes);
        omq_auth_review(a);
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
        if (observe(a, bytes).kind == OMQ_AUTH_RECORD)
            memcpy(a->inspected, event.id, OMQ_ID_LEN);
        omq_auth_review(a);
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

void omq_auth_start(struct omq_auth *a, struct omq_network tree) {
    a->tree = tree;
    a->config.outbox->filter = (struct omq_outbox_filter){.ctx = a, .pass = pass};
}
