/* The events of generation 0 that cross between the rekeyer, the tree and guests. A member
 * publishes its guests' asks and hands them their answers, and a guest sends its own ask to its
 * hosts. */
#include <stdlib.h>
#include <string.h>

#include "tree/auth/auth_internal.h"

#define ANSWERS_ID UINT64_MAX /* the broker and the rekeyer count up to theirs */
#define LEAST_ASK (2 * OMQ_KIB)
#define MAX_QUEUED_BYTES (16 * OMQ_MIB)
#define MAX_QUEUED_ASKS 64
#define ANSWER_TICKS 16

static const struct omq_allowance from_guests = {1.0 * OMQ_KIB, .burst = OMQ_AUTH_MAX_ASK};

struct submission {
    uint64_t serial;       /* ours, once the tree has taken it */
    uint64_t rekey_serial; /* 0 for a guest's ask */
    struct omq_buf bytes;
};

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

/* --- What goes to the tree --- */

static void enqueue(struct omq_auth *a, uint64_t rekey_serial, struct omq_bytes bytes) {
    struct submission *s = omq_alloc(1, sizeof *s);
    s->rekey_serial = rekey_serial;
    omq_buf_put(&s->bytes, bytes.data, bytes.len);
    omq_deque_push(&a->queue, s);
    a->queued_bytes += bytes.len;
    tree_of(a)->wake(tree_of(a)->ctx);
}

static void divert(struct omq_auth *a, uint64_t serial, struct omq_bytes ask) {
    a->own_ask.len = 0;
    omq_buf_u64(&a->own_ask, a->own_token);
    omq_buf_put(&a->own_ask, ask.data, ask.len);
    a->own_ask_number++;
    a->diverted = serial;
}

/* The rekeyer's next submission for the tree. Without the key, its asks go to hosts instead. */
static bool pull(struct omq_auth *a, uint64_t *serial, struct omq_bytes *bytes) {
    struct omq_event event;
    while (rekey_of(a)->next(rekey_of(a)->ctx, serial, bytes)) {
        if (is_control(&event, *bytes) && omq_event_parse_submission(&event, *bytes) == OMQ_OK &&
            observe(a, event.whole).kind == OMQ_AUTH_ASK && !omq_auth_has_key(a)) {
            divert(a, *serial, event.whole);
            continue;
        }
        a->uncommitted++;
        return true;
    }
    return false;
}

/* A tree with no link takes nothing, so we look ahead for an ask or an answer. The rekeyer's own
 * events come first or take turns with the apps', so two of those end the search. */
static void pull_ahead(struct omq_auth *a) {
    struct omq_event event;
    struct omq_bytes bytes;
    uint64_t serial;
    for (int others = 0;
         others < 2 && a->queued_bytes < MAX_QUEUED_BYTES && pull(a, &serial, &bytes);) {
        others += !is_control(&event, bytes);
        enqueue(a, serial, bytes);
    }
}

static bool on_next(void *ctx, uint64_t *serial, struct omq_bytes *bytes) {
    struct omq_auth *a = ctx;
    struct submission *s = omq_deque_pop(&a->queue);
    omq_buf_free(&a->lent);
    if (s) {
        a->queued_bytes -= s->bytes.len;
        a->lent = s->bytes;
        *bytes = omq_buf_view(&a->lent);
    } else if (pull(a, serial, bytes)) {
        s = omq_alloc(1, sizeof *s);
        s->rekey_serial = *serial;
    } else {
        return false;
    }
    *serial = s->serial = ++a->serial;
    omq_deque_push(&a->taken, s);
    return true;
}

static void on_committed(void *ctx, uint64_t serial, struct omq_cursor by) {
    struct omq_auth *a = ctx;
    uint64_t rekey_serial = 0;
    for (struct submission *s; (s = omq_deque_at(&a->taken, 0)) && s->serial <= serial;) {
        rekey_serial = OMQ_MAX(rekey_serial, s->rekey_serial);
        a->uncommitted -= s->rekey_serial != 0;
        free(omq_deque_pop(&a->taken));
    }
    if (rekey_serial > a->diverted)
        a->diverted = 0;
    if (rekey_serial)
        rekey_of(a)->committed(rekey_of(a)->ctx, rekey_serial, by);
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
    if (a->queue.len < MAX_QUEUED_ASKS && a->queued_bytes < MAX_QUEUED_BYTES / 2)
        enqueue(a, 0, omq_buf_view(&ask));
    /* The tree never hands a node its own events. */
    if (a->config.keys.is_owner) {
        omq_auth_events_deliver(a, omq_buf_view(&ask));
        pull_ahead(a);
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
    if (omq_auth_has_key(a))
        omq_buf_free(&a->own_ask);
    else if (a->own_subscription)
        pull_ahead(a);
    /* A commit covers all that went before, so it has to wait for those. */
    if (a->diverted && a->uncommitted == 0) {
        uint64_t serial = a->diverted;
        a->diverted = 0;
        rekey_of(a)->committed(rekey_of(a)->ctx, serial, a->config.cursor);
    }
}

omq_time omq_auth_events_deadline(const struct omq_auth *a) {
    for (const struct omq_auth_link *link = a->links; link; link = link->next)
        if (link->ask.len > 0)
            return a->now + OMQ_SECOND;
    return OMQ_NEVER;
}

void omq_auth_events_free(struct omq_auth *a) {
    for (struct submission *s; (s = omq_deque_pop(&a->queue)); free(s))
        omq_buf_free(&s->bytes);
    omq_deque_free(&a->queue);
    omq_deque_free_all(&a->taken);
    omq_buf_free(&a->lent);
    omq_buf_free(&a->own_ask);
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
                                         .next = on_next,
                                         .committed = on_committed,
                                         .deliver = on_deliver,
                                         .advanced = on_advanced,
                                         .gap = on_gap,
                                         .answer = on_answer,
                                         .answered = on_answered};
}

/* --- The network that the rekeyer calls. It only notes which answer the rekeyer awaits. --- */

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes bytes, omq_time since,
                              omq_time now) {
    struct omq_auth *a = ctx;
    const struct omq_auth_keys *keys = &a->config.keys;
    struct omq_query query;
    if (keys->awaits_answer && omq_query_parse(&query, bytes) == OMQ_OK &&
        keys->awaits_answer(keys->ctx, &query)) {
        a->own_subscription = id;
        a->own_token = query.prefix;
    }
    return tree_of(a)->subscribe(tree_of(a)->ctx, id, bytes, since, now);
}

static void unsubscribe(void *ctx, uint64_t id) {
    struct omq_auth *a = ctx;
    if (id == a->own_subscription) {
        a->own_subscription = 0;
        omq_buf_free(&a->own_ask);
    }
    tree_of(a)->unsubscribe(tree_of(a)->ctx, id);
}

static void wake(void *ctx) {
    tree_of(ctx)->wake(tree_of(ctx)->ctx);
}

static struct omq_cursor head(void *ctx) {
    return tree_of(ctx)->head(tree_of(ctx)->ctx);
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_lookup_request *lookup) {
    return tree_of(ctx)->ask(tree_of(ctx)->ctx, id, lookup);
}

static void forget(void *ctx, uint64_t id) {
    tree_of(ctx)->forget(tree_of(ctx)->ctx, id);
}

static void set_paused(void *ctx, bool paused) {
    tree_of(ctx)->pause(tree_of(ctx)->ctx, paused);
}

static size_t max_event(void *ctx) {
    return tree_of(ctx)->max_event(tree_of(ctx)->ctx);
}

static void rewind_to(void *ctx, struct omq_cursor to, omq_time since, omq_time now) {
    tree_of(ctx)->rewind(tree_of(ctx)->ctx, to, since, now);
}

struct omq_network omq_auth_start(struct omq_auth *a, struct omq_network tree) {
    a->tree = tree;
    return (struct omq_network){.ctx = a,
                                .wake = wake,
                                .subscribe = subscribe,
                                .unsubscribe = unsubscribe,
                                .head = head,
                                .ask = ask,
                                .forget = forget,
                                .pause = set_paused,
                                .max_event = max_event,
                                .rewind = rewind_to};
}
