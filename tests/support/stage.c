#include "tests/support/stage.h"

#include <stdlib.h>
#include <string.h>

#include "tests/support/spaces.h"
#include "wire/query.h"

#define LOG 7
#define APPS_ID 1

struct entry {
    uint64_t serial;
    struct omq_event event;
    struct omq_buf bytes;
};

static struct entry *new_entry(struct omq_bytes submission, uint64_t serial) {
    struct entry *entry = omq_alloc(1, sizeof *entry);
    entry->serial = serial;
    omq_buf_put(&entry->bytes, submission.data, submission.len);
    assert_ok(omq_event_parse_submission(&entry->event, omq_buf_view(&entry->bytes)));
    return entry;
}

static void free_entry(struct entry *entry) {
    omq_buf_free(&entry->bytes);
    free(entry);
}

static void free_entries(struct omq_deque *entries) {
    while (entries->len > 0)
        free_entry(omq_deque_pop(entries));
    omq_deque_free(entries);
}

static const struct omq_event *event_at(const struct test_stage *stage, size_t position) {
    return &((struct entry *)omq_deque_at(&stage->log, position - 1))->event;
}

static bool is_retained_now(const struct test_stage *stage, size_t position) {
    for (size_t later = position + 1; later <= stage->log.len; later++)
        if (memcmp(event_at(stage, later)->slot, event_at(stage, position)->slot, OMQ_ID_LEN) == 0)
            return false;
    return event_at(stage, position)->flags == OMQ_EVENT_RETAIN;
}

/* --- The network that a keeper calls --- */

static enum omq_err wish_for(struct test_actor *a, uint64_t id, struct omq_bytes query,
                             bool is_question) {
    struct test_wish *wish = a->wishes;
    while (wish->id)
        assert_true(++wish < a->wishes + OMQ_COUNT(a->wishes));
    *wish = (struct test_wish){id, is_question};
    omq_buf_put(&wish->query, query.data, query.len);
    return OMQ_OK;
}

static enum omq_err subscribe(void *ctx, uint64_t id, struct omq_bytes query, omq_time since,
                              omq_time now) {
    (void)since, (void)now;
    return wish_for(ctx, id, query, false);
}

static enum omq_err ask(void *ctx, uint64_t id, const struct omq_question *question) {
    return wish_for(ctx, id, question->query, true);
}

static void cancel(void *ctx, uint64_t id) {
    struct test_actor *a = ctx;
    for (size_t i = 0; i < OMQ_COUNT(a->wishes); i++) {
        if (a->wishes[i].id == id) {
            omq_buf_free(&a->wishes[i].query);
            a->wishes[i].id = 0;
        }
    }
}

static void ignore(void *ctx) {
    (void)ctx;
}

static size_t max_event(void *ctx) {
    (void)ctx;
    return OMQ_MIB;
}

static void rewind_to(void *ctx, struct omq_cursor to, omq_time since, omq_time now) {
    (void)since, (void)now;
    ((struct test_actor *)ctx)->position = to.position;
}

/* --- The broker and the host that a keeper calls --- */

static bool on_next(void *ctx, uint64_t *serial, struct omq_bytes *submission) {
    struct test_actor *a = ctx;
    struct entry *entry = omq_deque_at(&a->outbox, a->taken);
    if (entry) {
        *serial = ++a->taken;
        *submission = omq_buf_view(&entry->bytes);
    }
    return entry != NULL;
}

static void on_committed(void *ctx, uint64_t serial, struct omq_cursor by) {
    (void)by;
    ((struct test_actor *)ctx)->committed = serial;
}

static void on_advanced(void *ctx, struct omq_cursor to) {
    ((struct test_actor *)ctx)->cursor = to;
}

static void on_deliver(void *ctx, struct omq_cursor at, struct omq_bytes event) {
    struct test_actor *a = ctx;
    struct omq_buf storage = {0};
    struct omq_message message;
    assert_ok(omq_space_open(&message, &storage, a->space, event));
    char *text = omq_dup(message.payload.data, message.payload.len);
    size_t *received = &a->received[text[0] - '0'];
    size_t number = strtoul(text + 2, NULL, 10);
    if (!message.retain && number > *received)
        fail_msg("\"%s\" came before number %zu", text, *received);
    *received += number == *received; /* the real broker drops a repeat by its id */
    a->cursor = at;
    free(text);
    omq_buf_free(&storage);
}

static omq_time now(void *ctx) {
    return ((struct test_actor *)ctx)->stage->now;
}

static void wake_at(void *ctx, omq_time deadline) {
    ((struct test_actor *)ctx)->deadline = deadline;
}

static void store(void *ctx, const struct omq_keyring *keyring) {
    ((struct test_actor *)ctx)->keyring = *keyring;
}

static void requery(void *ctx, omq_time since) {
    struct test_actor *a = ctx;
    struct omq_buf query = {0};
    cancel(a, APPS_ID);
    if (test_query(&query, a->space, "a/#") == OMQ_OK)
        subscribe(a, APPS_ID, omq_buf_view(&query), since, 0);
    omq_buf_free(&query);
}

static bool rotate(void *ctx) {
    return omq_space_rotate(((struct test_actor *)ctx)->space, NULL) == OMQ_OK;
}

/* --- Steps --- */

static bool take(struct test_actor *a) {
    uint64_t serial;
    struct omq_bytes submission;
    if (!a->keeper_side.next(a->keeper_side.ctx, &serial, &submission))
        return false;
    omq_deque_push(&a->in_flight, new_entry(submission, serial));
    return true;
}

static bool append(struct test_actor *a) {
    struct entry *entry = omq_deque_pop(&a->in_flight);
    if (!entry)
        return false;
    bool repeat = false;
    for (size_t position = 1; position <= a->stage->log.len; position++)
        repeat |= memcmp(event_at(a->stage, position)->id, entry->event.id, OMQ_ID_LEN) == 0;
    a->unreported = entry->serial;
    if (repeat)
        free_entry(entry);
    else
        omq_deque_push(&a->stage->log, entry);
    return true;
}

static bool acknowledge(struct test_actor *a) {
    uint64_t serial = a->unreported;
    a->unreported = 0;
    if (serial)
        a->keeper_side.committed(a->keeper_side.ctx, serial,
                                 (struct omq_cursor){LOG, a->stage->log.len});
    return serial != 0;
}

static bool wants(const struct test_wish *wish, const struct omq_event *event) {
    struct omq_query query;
    assert_ok(omq_query_parse(&query, omq_buf_view(&wish->query)));
    return omq_query_matches(&query, event);
}

static bool deliver(struct test_actor *a) {
    if (a->position == a->stage->log.len)
        return false;
    struct omq_cursor at = {LOG, ++a->position};
    const struct omq_event *event = event_at(a->stage, at.position);
    bool wanted = false;
    for (const struct test_wish *wish = a->wishes; wish < a->wishes + OMQ_COUNT(a->wishes); wish++)
        wanted |= wish->id && !wish->is_question && wants(wish, event);
    if (wanted)
        a->keeper_side.deliver(a->keeper_side.ctx, at, event->whole);
    else
        a->keeper_side.advanced(a->keeper_side.ctx, at);
    return true;
}

/* Only once the actor has caught up, since a value that is also delivered is delivered first. */
static bool answer(struct test_actor *a) {
    struct test_wish *wish = a->wishes;
    while (wish < a->wishes + OMQ_COUNT(a->wishes) && !(wish->id && wish->is_question))
        wish++;
    if (wish == a->wishes + OMQ_COUNT(a->wishes) || a->position < a->stage->log.len)
        return false;
    uint64_t id = wish->id;
    for (size_t position = 1; position <= a->stage->log.len; position++)
        if (wants(wish, event_at(a->stage, position)) && is_retained_now(a->stage, position))
            a->keeper_side.answer(a->keeper_side.ctx, id, position,
                                  event_at(a->stage, position)->whole);
    cancel(a, id);
    a->keeper_side.answered(a->keeper_side.ctx, id, true);
    return true;
}

void test_actor_send(struct test_actor *actor) {
    assert_true(take(actor) && append(actor) && acknowledge(actor));
}

bool test_actor_step(struct test_actor *actor) {
    static bool (*const steps[])(struct test_actor *) = {take, append, acknowledge, deliver,
                                                         answer};
    size_t first = omq_rng_below(test_space_rng(), OMQ_COUNT(steps));
    if (omq_rng_below(test_space_rng(), 4) == 0)
        actor->stored_cursor = actor->cursor;
    for (size_t i = 0; actor->keeper && i < OMQ_COUNT(steps); i++)
        if (steps[(first + i) % OMQ_COUNT(steps)](actor))
            return true;
    return false;
}

void test_actor_start(struct test_actor *a) {
    a->cursor = a->stored_cursor;
    a->position = a->cursor.position;
    a->taken = a->committed;
    a->keeper = omq_keeper_new(&(struct omq_keeper_config){
        .space = a->space,
        .name = "test",
        .keyring = a->keyring,
        .host = {a, now, wake_at, store, requery, rotate},
        .broker = {a, on_next, on_committed, on_deliver, on_advanced, ignore},
        .cursor = a->cursor,
        .rng = test_space_rng(),
    });
    a->keeper_side = omq_keeper_listener(a->keeper);
    omq_keeper_start(a->keeper, (struct omq_network){a, ignore, subscribe, cancel, .ask = ask,
                                                     .forget = cancel, .max_event = max_event,
                                                     .rewind = rewind_to});
    requery(a, 0);
}

void test_actor_stop(struct test_actor *a) {
    while (omq_rng_below(test_space_rng(), 2) && append(a))
        continue;
    free_entries(&a->in_flight);
    for (size_t i = 0; i < OMQ_COUNT(a->wishes); i++)
        cancel(a, a->wishes[i].id);
    omq_keeper_free(a->keeper);
    a->keeper = NULL;
    a->unreported = 0;
}

void test_actor_refresh(struct test_actor *actor) {
    omq_keeper_refresh(actor->keeper);
}

void test_actor_publish(struct test_actor *a, const char *topic, bool retain) {
    char *payload = omq_format("%td %zu", a - a->stage->actors, a->outbox.len);
    struct omq_message message = test_message(topic, payload);
    struct omq_buf sealed = {0};
    message.retain = retain;
    assert_ok(omq_space_seal(&sealed, a->space, &message, test_space_rng(), NULL));
    omq_deque_push(&a->outbox, new_entry(omq_buf_view(&sealed), 0));
    omq_buf_free(&sealed);
    free(payload);
}

struct test_actor *test_stage_add(struct test_stage *stage, struct omq_space *space) {
    struct test_actor *actor = &stage->actors[stage->count++];
    actor->stage = stage;
    actor->space = space;
    actor->stored_cursor = (struct omq_cursor){stage->log.len ? LOG : 0, stage->log.len};
    test_actor_start(actor);
    return actor;
}

struct test_stage *test_stage_new(struct omq_space *owner) {
    struct test_stage *stage = omq_alloc(1, sizeof *stage);
    stage->now = TEST_GRANT_TIME * OMQ_SECOND;
    test_stage_add(stage, owner);
    return stage;
}

static bool pass_time(struct test_stage *stage) {
    struct test_actor *first = NULL;
    for (struct test_actor *a = stage->actors; a < stage->actors + stage->count; a++)
        if (a->keeper && a->deadline < (first ? first->deadline : OMQ_NEVER))
            first = a;
    if (!first)
        return false;
    stage->now = OMQ_MAX(stage->now, first->deadline);
    assert_true(stage->now < TEST_GRANT_TIME * OMQ_SECOND + OMQ_HOUR);
    omq_keeper_work(first->keeper);
    return true;
}

void test_stage_settle(struct test_stage *stage) {
    for (bool busy = true; busy || pass_time(stage);) {
        busy = false;
        for (size_t i = 0; i < stage->count; i++)
            busy |= test_actor_step(&stage->actors[i]);
    }
}

size_t test_stage_retained(struct test_stage *stage, struct omq_buf *out) {
    struct omq_buf storage = {0};
    struct omq_message m;
    size_t count = 0;
    for (size_t position = 1; position <= stage->log.len; position++) {
        const struct omq_event *event = event_at(stage, position);
        if (event->generation == 0 || !is_retained_now(stage, position))
            continue;
        assert_ok(omq_space_open(&m, &storage, stage->actors[0].space, event->whole));
        omq_buf_printf(out, "%u %.*s=%.*s\n", event->generation, (int)m.topic.len, m.topic.data,
                       (int)m.payload.len, m.payload.data);
        count++;
    }
    omq_buf_free(&storage);
    return count;
}

void test_stage_free(struct test_stage *stage) {
    for (size_t i = 0; i < stage->count; i++) {
        test_actor_stop(&stage->actors[i]);
        free_entries(&stage->actors[i].outbox);
        omq_space_free(stage->actors[i].space);
    }
    free_entries(&stage->log);
    free(stage);
}
