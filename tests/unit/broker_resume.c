/* An app that resumes from the id of its last event gets every event once, whatever the order in
 * which two gateways publish, the log takes events, and this gateway hears of them. */

#include "broker/state.h"
#include "event/event.h"
#include "space/seal.h"
#include "tests/support/broker.h"
#include "tests/support/unit.h"

#define AT(position) ((struct omq_cursor){TEST_LOG, position})
#define SEEDS 30
#define STEPS 150
#define MAX_EVENTS (STEPS + 1)

static const char *const topics[] = {"a", "b"};

struct event_copy {
    struct omq_buf sealed;
    uint8_t ref[OMQ_EVENT_REF_LEN];
    size_t topic;
    uint64_t serial; /* 0 if foreign */
};

struct lookup {
    uint64_t id;
    size_t next, through, topic; /* indices into the log */
};

struct client {
    struct omq_session *session;
    bool polls, caught_up;
    uint8_t last[OMQ_EVENT_REF_LEN];
    unsigned got[MAX_EVENTS];
    size_t last_own;
};

static struct {
    struct test_broker *t;
    struct event_copy log[MAX_EVENTS];
    size_t logged, delivered, published;
    bool own[MAX_EVENTS];
    uint64_t own_published, own_logged, committed;
    struct lookup lookups[4 * STEPS];
    size_t lookup_count;
    struct client clients[2];
} w;

static uint64_t below(uint64_t bound) {
    return omq_rng_below(w.t->rng, bound);
}

static void ignore(void *ctx) {
    (void)ctx;
}

static void append(struct omq_bytes submission, uint64_t serial) {
    struct event_copy *copy = &w.log[w.logged++];
    struct omq_event event;
    struct omq_message message;
    struct omq_buf storage = {0};
    assert_ok(omq_event_parse_submission(&event, submission));
    assert_ok(omq_space_open(&message, &storage, w.t->space, event.whole));
    *copy = (struct event_copy){.topic = message.topic.data[0] == 'b', .serial = serial};
    memcpy(copy->ref, event.id, sizeof copy->ref);
    omq_buf_put(&copy->sealed, event.whole.data, event.whole.len);
    omq_buf_free(&storage);
}

static void publish(bool own) {
    uint8_t number = (uint8_t)w.published++;
    struct omq_message message = {
        .topic = omq_bytes_of(topics[below(2)]), .payload = {&number, 1}, .qos = 1};
    w.own[number] = own;
    if (own) {
        struct omq_session *s;
        assert_ok(omq_session_open(&s, w.t->broker, (struct omq_app){NULL, ignore}));
        assert_ok(omq_session_publish(s, &message, NULL));
        test_broker_settle(w.t, s);
        omq_session_close(s);
        w.own_published++;
        return;
    }
    struct omq_buf sealed = {0};
    assert_ok(omq_space_seal(&sealed, w.t->space, &message, w.t->rng, NULL));
    append(omq_buf_view(&sealed), 0);
    omq_buf_free(&sealed);
}

/* After a restart, the outbox offers again what the log has without having said so. */
static void log_own(void) {
    uint64_t serial = 0;
    struct omq_bytes submission;
    while (serial <= w.own_logged)
        if (!test_outbox_take(w.t->outbox, &serial, &submission))
            return;
    append(submission, w.own_logged = serial);
}

static bool is_prefix_of_b(uint64_t prefix) {
    struct omq_buf bytes = {0};
    struct omq_query query;
    assert_ok(omq_filter_query(&bytes, omq_space_newest(w.t->space), omq_bytes_of("b")));
    assert_ok(omq_query_parse(&query, omq_buf_view(&bytes)));
    omq_buf_free(&bytes);
    return query.prefix == prefix;
}

static void collect_lookups(void) {
    for (size_t i = 0; i < w.t->asked_count; i++) {
        struct lookup q = {w.t->asked[i], 0, w.logged, is_prefix_of_b(w.t->prefix[i])};
        for (size_t n = 0; n < w.logged; n++)
            if (memcmp(w.log[n].ref, w.t->after[i], sizeof w.log[n].ref) == 0)
                q.next = n + 1;
        w.lookups[w.lookup_count++] = q;
    }
    w.t->asked_count = 0;
    w.t->lookups = OMQ_NETWORK_MAX_LOOKUPS / 2; /* any of them may be forgotten */
}

static void commit(void) {
    log_own();
    w.committed = w.own_logged;
    test_outbox_commit(w.t->outbox, w.committed, AT(w.logged));
    collect_lookups();
}

/* One subscription is always there, for a topic that has no events. */
static bool is_subscribed(void) {
    return w.t->subscriptions > 1;
}

static void deliver(void) {
    if (w.delivered == w.logged)
        return;
    const struct event_copy *event = &w.log[w.delivered++];
    w.t->head = AT(w.delivered);
    if (is_subscribed())
        w.t->listener.deliver(w.t->broker, w.t->head, omq_buf_view(&event->sealed));
    else
        w.t->listener.advanced(w.t->broker, w.t->head);
}

static void answer(void) {
    if (w.lookup_count == 0)
        return;
    struct lookup *q = &w.lookups[below(w.lookup_count)];
    while (is_subscribed() && w.delivered < q->through)
        deliver();
    while (q->next < q->through && w.log[q->next].topic != q->topic)
        q->next++;
    if (q->next < q->through) {
        q->next++;
        w.t->listener.answer(w.t->broker, q->id, q->next, omq_buf_view(&w.log[q->next - 1].sealed));
        return;
    }
    uint64_t id = q->id;
    *q = w.lookups[--w.lookup_count];
    w.t->listener.answered(w.t->broker, id, true);
}

static void leave(struct client *c) {
    omq_session_close(c->session);
    c->session = NULL;
}

static void resume(struct client *c) {
    assert_ok(omq_session_open(&c->session, w.t->broker, (struct omq_app){NULL, ignore}));
    for (size_t i = 0; i < OMQ_COUNT(topics); i++) {
        struct omq_subscription_options options = {
            .filter = omq_bytes_of(topics[i]),
            .span = c->polls ? OMQ_SPAN_HISTORY : OMQ_SPAN_HISTORY_THEN_LIVE,
        };
        assert_ok(omq_session_subscribe(c->session, &options, NULL));
    }
    assert_ok(omq_session_replay(c->session, 0, c->last, NULL));
    c->caught_up = false;
    collect_lookups();
}

static bool read_one(struct client *c) {
    struct omq_delivery d;
    if (!c->session || !omq_session_next(c->session, &d))
        return false;
    if (d.kind != OMQ_DELIVERY_MESSAGE) {
        assert_int_equal(d.kind, OMQ_DELIVERY_CAUGHT_UP);
        c->caught_up = true;
        if (c->polls)
            leave(c);
        return true;
    }
    size_t number = d.message->payload.data[0];
    assert_int_equal(++c->got[number], 1);
    if (w.own[number]) {
        assert_true(number >= c->last_own);
        c->last_own = number;
    }
    memcpy(c->last, d.message->id, sizeof c->last);
    return true;
}

static void restart(void) {
    for (size_t i = 0; i < OMQ_COUNT(w.clients); i++)
        leave(&w.clients[i]);
    test_broker_restart(w.t);
    w.lookup_count = 0;
}

static void step(void) {
    struct client *c = &w.clients[below(OMQ_COUNT(w.clients))];
    uint64_t dice = below(100);
    if (dice < 20) {
        publish(dice < 10);
    } else if (dice < 27) {
        log_own();
    } else if (dice < 35) {
        commit();
    } else if (dice < 50) {
        deliver();
    } else if (dice < 65) {
        for (uint64_t n = below(8); n > 0; n--)
            answer();
    } else if (dice < 85) {
        for (uint64_t n = below(6); n > 0; n--)
            read_one(c);
    } else if (dice < 99 && !c->session) {
        resume(c);
    } else if (dice < 90) {
        leave(c);
    } else if (dice == 99) {
        restart();
    }
}

static void finish(struct client *c) {
    while (w.committed < w.own_published)
        commit();
    leave(c);
    resume(c);
    while (w.lookup_count > 0)
        answer();
    while (read_one(c))
        continue;
    assert_true(c->caught_up);
    for (size_t number = 0; number < w.published; number++)
        assert_int_equal(c->got[number], 1);
    leave(c);
}

static void subscribe_for_ever(void) {
    struct omq_session_options options = {
        .app.wake = ignore, .name = omq_bytes_of("s"), .expiry = OMQ_SESSION_FOREVER, .window = 1};
    struct omq_subscription_options quiet = {omq_bytes_of("z"), .retained = OMQ_RETAINED_NEVER};
    struct omq_session *s;
    bool resumed;
    assert_ok(omq_session_connect(&s, &resumed, w.t->broker, &options, NULL));
    assert_ok(omq_session_subscribe(s, &quiet, NULL));
}

static void run(const char *dir, uint64_t seed) {
    memset(&w, 0, sizeof w);
    w.t = test_broker_new(dir);
    free(w.t->path);
    w.t->path = omq_format("%s/%u.db", dir, (unsigned)seed);
    w.t->rng = omq_seeded_rng(&w.t->seeded, seed);
    test_broker_restart(w.t);
    w.t->listener.advanced(w.t->broker, AT(0));
    subscribe_for_ever();
    w.clients[1].polls = seed % 2;
    for (size_t i = 0; i < STEPS; i++)
        step();
    for (size_t i = 0; i < OMQ_COUNT(w.clients); i++)
        finish(&w.clients[i]);
    for (size_t i = 0; i < w.logged; i++)
        omq_buf_free(&w.log[i].sealed);
    test_broker_free(w.t);
}

static void an_id_resumes_with_exactly_what_its_app_has_not_had(void **state) {
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        print_message("# seed %u\n", (unsigned)seed);
        run(*state, seed);
    }
}

/* limit: HTTP: Events whose place */
static void the_places_of_the_last_events_are_kept(void **state) {
    struct test_broker *t = test_broker_new(*state);
    struct omq_subscription_options options = {omq_bytes_of("a"), .retained = OMQ_RETAINED_NEVER};
    uint8_t refs[2][OMQ_EVENT_REF_LEN];
    struct omq_session *s;
    struct omq_delivery d;
    struct omq_place place;
    test_broker_restart(t);
    assert_ok(omq_session_open(&s, t->broker, (struct omq_app){NULL, ignore}));
    assert_ok(omq_session_subscribe(s, &options, NULL));
    for (size_t i = 0; i <= 65536; i++) {
        struct omq_message message = {.topic = options.filter, .qos = 1};
        assert_ok(omq_session_publish(s, &message, NULL));
        assert_true(omq_session_next(s, &d));
        if (i < OMQ_COUNT(refs))
            memcpy(refs[i], message.id, sizeof refs[i]);
        if (i % 4096 == 0)
            test_broker_settle(t, s);
    }
    test_broker_restart(t);
    assert_false(omq_places_resume(&t->broker->places, refs[0], &place));
    assert_true(omq_places_resume(&t->broker->places, refs[1], &place));
    test_broker_free(t);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(the_places_of_the_last_events_are_kept, test_dir_setup,
                                        test_dir_teardown),
        cmocka_unit_test_setup_teardown(an_id_resumes_with_exactly_what_its_app_has_not_had,
                                        test_dir_setup, test_dir_teardown),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
