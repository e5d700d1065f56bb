/* The broker's life, its side of event/network.h, and back-pressure. */
#include "broker/internal.h"
#include "event/event.h"
#include "space/seal.h"

#define MAX_DISK_BACKLOG (8 * OMQ_MIB)
/* Losing the last moment's progress only repeats work, so it need not cost a commit each time. */
#define SAVE_DELAY OMQ_SECOND

#define WATCH_INTERVAL (100 * OMQ_MS)
#define ASSUMED_MAX_EVENT OMQ_MIB /* until the network's is known */

#define FIELD(name) offsetof(struct omq_broker_config, name)

const struct omq_config_key omq_broker_keys[] = {
    {"max_size", OMQ_CONFIG_SIZE, FIELD(max_size), "64MiB",
     "Events that each space holds for the network. Past this, publishers wait.", 4096},
    {"max_queue", OMQ_CONFIG_SIZE, FIELD(max_queue), "64MiB",
     "Events that wait for one app. Past this, it is told of a gap.", 4096, 0x1p40},
    {"max_stall", OMQ_CONFIG_DURATION, FIELD(max_stall), "10s",
     "How long an app whose queue is half full may hold back the others.", 0, (double)OMQ_DAY},
    {NULL},
};

void omq_broker_unlist(struct omq_session *s) {
    if (s->wake_list)
        DL_DELETE2(*s->wake_list, s, wake_prev, wake_next);
    s->wake_list = NULL;
}

static void enlist(struct omq_session *s, struct omq_session **list) {
    omq_broker_unlist(s);
    s->wake_list = list;
    DL_APPEND2(*list, s, wake_prev, wake_next);
}

void omq_broker_wake(struct omq_session *s) {
    struct omq_broker *b = s->broker;
    if (!s->connected || s->wake_list == &b->waking)
        return;
    enlist(s, &b->waking);
    if (!b->tick.pending)
        omq_deadline_set(&b->deadlines, &b->tick, 0);
}

void omq_broker_wait(struct omq_session *s) {
    if (!s->wake_list)
        enlist(s, &s->broker->waiting);
}

static void on_tick(void *ctx) {
    struct omq_broker *b = ctx;
    while (b->waking) {
        struct omq_session *s = b->waking;
        omq_broker_unlist(s);
        s->app.wake(s->app.ctx);
    }
}

bool omq_broker_disk_keeps_up(const struct omq_broker *b) {
    return OMQ_DISK(b->host).backlog < MAX_DISK_BACKLOG;
}

static void regulate(struct omq_broker *b) {
    bool paused = b->holding_back > 0 || !omq_broker_disk_keeps_up(b);
    if (!b->started || paused == b->status.paused)
        return;
    b->status.paused = paused;
    b->network.pause(b->network.ctx, paused);
}

void omq_broker_review(struct omq_broker *b) {
    regulate(b);
    while (b->waiting)
        omq_broker_wake(b->waiting);
}

omq_time omq_broker_uptime(const struct omq_broker *b) {
    return b->earlier_uptime + (OMQ_ELAPSED(b->host) - b->opened_at) + 1;
}

struct omq_cursor omq_broker_head(const struct omq_broker *b) {
    return b->started ? b->network.head(b->network.ctx) : b->cursor;
}

bool omq_broker_is_ready(const struct omq_broker *b) {
    return !b->is_ready || (b->started && b->is_ready(b->ctx));
}

void omq_broker_watch(struct omq_broker *b) {
    if (!b->watch_timer.pending)
        omq_deadline_set(&b->deadlines, &b->watch_timer, WATCH_INTERVAL);
}

static void on_watch_timer(void *ctx) {
    struct omq_broker *b = ctx;
    bool ready = omq_broker_is_ready(b);
    for (struct omq_session *s = b->sessions; s; s = s->next) {
        if (s->queue.postponed_local > 0 && ready)
            omq_broker_watch(b);
        else if (s->queue.postponed_local > 0)
            omq_queue_release(s, true);
    }
    omq_broker_review(b);
}

void omq_broker_work(struct omq_broker *b) {
    omq_deadlines_serve(&b->deadlines);
}

void omq_broker_durable(struct omq_broker *b) {
    omq_broker_review(b); /* first, so that acknowledgements do not wait for a packet's wrapping */
    if (b->outbox.taken < b->outbox.entries.len)
        omq_wake(b->outbox.network);
}

static void on_save_timer(void *ctx) {
    struct omq_broker *b = ctx;
    if (OMQ_DISK(b->host).trouble)
        omq_deadline_set(&b->deadlines, &b->save_timer, SAVE_DELAY);
    else
        omq_state_save(b);
}

static void progress(void *ctx) {
    struct omq_broker *b = ctx;
    omq_outbox_release(b);
    if (!b->save_timer.pending)
        omq_deadline_set(&b->deadlines, &b->save_timer, SAVE_DELAY);
}

static void on_rewound(void *ctx) {
    omq_state_save(ctx);
}

static void on_committed(void *ctx) {
    struct omq_broker *b = ctx;
    omq_places_committed(b, b->outbox.committed_serial, b->outbox.by);
    progress(ctx);
    /* Tree mode would take a retained write that a restart sends again for a new one. */
    if (b->space->mode == OMQ_MODE_TREE && !OMQ_DISK(b->host).trouble)
        omq_state_save(b);
    omq_lookup_pump(ctx);
}

static void on_advanced(void *ctx, struct omq_cursor to) {
    struct omq_broker *b = ctx;
    b->cursor = to;
    omq_places_advanced(b);
    progress(b);
}

static bool open_event(struct omq_broker *b, struct omq_message *out, struct omq_bytes event) {
    bool opened = omq_space_open(out, &b->opened, b->space, event) == OMQ_OK;
    b->status.unreadable += !opened;
    return opened && !omq_route_is_reserved(out->topic);
}

static void note_logged(struct omq_broker *b, const struct omq_message *message,
                        struct omq_bytes event, struct omq_cursor at) {
    struct omq_event envelope;
    if (omq_event_parse(&envelope, event) == OMQ_OK)
        omq_places_logged(b, message, envelope.id, at);
}

/* True if a persistent session has the event, so that a restart must not bring it again. */
static bool receive(struct omq_broker *b, const struct omq_message *message, struct omq_cursor at) {
    struct omq_bytes id = OMQ_ID_BYTES(message->id);
    omq_history_watch(b, message, at.position);
    if (omq_outbox_observe(b, message, at) || !omq_state_note(b, id))
        return false;
    b->status.received++;
    if (!omq_route(b, message, (struct omq_routing){.at = at}))
        return false;
    omq_state_remember(b, id);
    return true;
}

/* A move is no new event. It matters to a subscription that is still fetching retained values,
 * whose lookups it may slip between, and to a member without the older keys, which could not ask.
 */
static bool take_move(struct omq_broker *b, struct omq_bytes bytes, struct omq_cursor at) {
    struct omq_event event;
    struct omq_move move;
    struct omq_message message;
    if (omq_event_parse(&event, bytes) != OMQ_OK || !omq_event_move(&event, &move))
        return false;
    bool could_ask = omq_space_find(b->space, move.generation) != NULL;
    if ((could_ask && !b->lookups) || !open_event(b, &message, bytes))
        return true;
    if (could_ask)
        omq_lookup_give_all(b, &message);
    else if (message.payload.len > 0)
        omq_route(b, &message, (struct omq_routing){.at = at, .correction = true});
    return true;
}

static void on_deliver(void *ctx, struct omq_cursor at, struct omq_bytes event) {
    struct omq_broker *b = ctx;
    struct omq_message message;
    b->status.received_bytes += event.len;
    bool opened = !take_move(b, event, at) && open_event(b, &message, event);
    if (opened)
        note_logged(b, &message, event, at);
    if (opened && receive(b, &message, at))
        OMQ_SAVE(b->host, "UPDATE state SET log = ?, position = ?", OMQ_DB_INT(at.log),
                 OMQ_DB_INT(at.position));
    on_advanced(b, at);
    regulate(b);
}

static void on_gap(void *ctx) {
    struct omq_broker *b = ctx;
    b->status.gaps++;
    b->host.log(OMQ_LOG_WARN, "space %s: the network no longer has some events; apps may miss them",
                b->name);
    for (struct omq_session *s = b->sessions; s; s = s->next)
        if (s->subscriptions)
            omq_queue_mark(s, OMQ_DELIVERY_GAP);
}

static void on_answer(void *ctx, uint64_t request, uint64_t position, struct omq_bytes event) {
    struct omq_broker *b = ctx;
    struct omq_lookup *lookup = omq_lookup_find(b, request);
    struct omq_message message;
    if (!lookup || !open_event(b, &message, event))
        return;
    if (lookup->request.kind == OMQ_ASK_HISTORY)
        note_logged(b, &message, event, (struct omq_cursor){omq_broker_head(b).log, position});
    omq_lookup_answer(lookup, position, &message);
    regulate(b);
}

static void on_answered(void *ctx, uint64_t request, bool complete) {
    struct omq_lookup *lookup = omq_lookup_find(ctx, request);
    if (!lookup)
        return;
    omq_lookup_answered(lookup, complete);
    omq_lookup_pump(ctx);
}

struct omq_network_listener omq_broker_listener(struct omq_broker *b) {
    return (struct omq_network_listener){
        .ctx = b,
        .deliver = on_deliver,
        .advanced = on_advanced,
        .gap = on_gap,
        .answer = on_answer,
        .answered = on_answered,
    };
}

enum omq_err omq_broker_open(struct omq_broker **out, const struct omq_broker_options *options,
                             struct omq_diag *diag) {
    struct omq_broker *b = omq_alloc(1, sizeof *b);
    b->host = options->host;
    b->deadlines.host = &b->host;
    b->config = *options->config;
    b->space = options->space;
    b->name = omq_strdup(options->name);
    b->rng = options->rng;
    b->is_ready = options->is_ready;
    b->ctx = options->ctx;
    b->opened_at = OMQ_ELAPSED(b->host);
    b->outbox.store = (struct omq_outbox_store){.ctx = b,
                                                .prepare = omq_outbox_prepare,
                                                .resealed = omq_outbox_resealed,
                                                .committed = on_committed,
                                                .rewound = on_rewound,
                                                .confirmed = progress};
    b->status.gaps = options->lost;
    b->tick = (struct omq_deadline){.expire = on_tick, .ctx = b};
    b->save_timer = (struct omq_deadline){.expire = on_save_timer, .ctx = b};
    b->watch_timer = (struct omq_deadline){.expire = on_watch_timer, .ctx = b};
    enum omq_err err = omq_state_load(b, options->database, diag);
    if (err) {
        omq_broker_close(b);
        return err;
    }
    *out = b;
    return OMQ_OK;
}

struct omq_outbox *omq_broker_outbox(struct omq_broker *b) {
    return &b->outbox;
}

struct omq_cursor omq_broker_cursor(const struct omq_broker *b) {
    return b->cursor;
}

void omq_broker_start(struct omq_broker *b, struct omq_network network) {
    b->network = network;
    b->started = true;
    omq_upstream_resume(b);
}

void omq_broker_shelve_wills(struct omq_broker *b) {
    while (b->wills)
        omq_will_free(b->wills, false);
}

void omq_broker_close(struct omq_broker *b) {
    if (!b)
        return;
    if (b->started)
        omq_state_save(b);
    b->started = false;
    omq_broker_shelve_wills(b);
    while (b->sessions)
        omq_session_free(b->sessions, false);
    omq_outbox_free(b);
    omq_places_free(&b->places);
    omq_set_trim(&b->recent, 0);
    omq_heap_free(&b->deadlines.heap);
    b->host.wake_at(b->host.ctx, OMQ_NEVER);
    omq_buf_free(&b->opened);
    omq_buf_free(&b->sealed);
    omq_buf_free(&b->scratch);
    free(b->name);
    free(b);
}

struct omq_broker_status omq_broker_status(const struct omq_broker *b) {
    struct omq_broker_status status = b->status;
    status.outbox_events = b->outbox.unsent_events;
    status.outbox_bytes = b->outbox.unsent_bytes;
    status.outbox_full = !omq_outbox_has_room(b);
    status.trouble = OMQ_DISK(b->host).trouble;
    return status;
}

size_t omq_broker_max_event(const struct omq_broker *b) {
    size_t known = b->network.max_event(b->network.ctx);
    return known ? known : ASSUMED_MAX_EVENT;
}
