#include "tree/auth/auth_events.h"

#define ANSWERS_ID UINT64_MAX /* the broker and the rekeyer count up to theirs */
#define LEAST_ASK (2 * OMQ_KIB)
#define MAX_QUEUED_BYTES (8 * OMQ_MIB)
#define MAX_QUEUED_ASKS 64
#define ANSWER_TICKS 16

static const struct omq_allowance from_guests = {1.0 * OMQ_KIB, .burst = OMQ_AUTH_MAX_ASK};

void omq_auth_events_deliver(struct omq_auth *a, struct omq_bytes event) {
    a->config.rekey.deliver(a->config.rekey.ctx, a->config.cursor, event);
}

struct omq_auth_control omq_auth_events_observe(struct omq_auth *a, struct omq_bytes event) {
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

/* Sees a submission of the rekeyer's. Without the key, its asks go to hosts and not to the tree. */
static bool pass(void *ctx, struct omq_bytes submission) {
    struct omq_auth *a = ctx;
    struct omq_event event;
    if (omq_event_parse_submission(&event, submission) != OMQ_OK || event.generation != 0 ||
        omq_auth_events_observe(a, event.whole).kind != OMQ_AUTH_ASK || omq_auth_has_key(a))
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
        a->subscribed = a->tree.subscribe(a->tree.ctx, ANSWERS_ID, omq_buf_view(&query),
                                          (struct omq_feed_name){0}, 0, a->now) == OMQ_OK;
    } else if (!wanted && a->subscribed) {
        a->tree.unsubscribe(a->tree.ctx, ANSWERS_ID);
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

void omq_auth_start(struct omq_auth *a, struct omq_network tree) {
    a->tree = tree;
    a->config.outbox->filter = (struct omq_outbox_filter){.ctx = a, .pass = pass};
}
