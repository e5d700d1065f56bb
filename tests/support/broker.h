/* broker.h - a real broker on a network that the test plays by hand. */
#pragma once

#include "broker/session.h"
#include "lab/sim/seeded.h"
#include "proxy/gateway/broker_driver.h"

#define TEST_LOG 7
#define TEST_MAX_EVENT 4096

struct test_broker {
    struct event_base *base;
    struct omq_seeded seeded;
    struct omq_rng rng;
    struct omq_space *space;
    struct omq_broker_config config;
    char *path;
    struct omq_broker_driver driver;
    struct omq_broker *broker;
    struct omq_outbox *outbox;
    struct omq_network_listener listener;

    /* The network, as the broker has left it. */
    struct omq_cursor head;
    size_t subscriptions, lookups, max_lookups;
    omq_time since;    /* of the last subscription */
    uint64_t asked[8]; /* the ids of the first lookups that were not forgotten */
    uint8_t after[8][OMQ_EVENT_REF_LEN];
    uint64_t prefix[8]; /* the token that each one's query starts with */
    size_t asked_count;
    struct omq_feed_name feed; /* of the last subscription or lookup */
    struct omq_feed_name followed;
    /* If set, sees each subscription, and then its end as an empty query. */
    void (*on_query)(uint64_t id, struct omq_bytes query);
    bool paused, no_history, unreachable, no_directory;
};

/* Makes a space and the default config; the database will be in `dir`. */
struct test_broker *test_broker_new(const char *dir);
/* Starts the broker, after stopping it if it runs. */
void test_broker_restart(struct test_broker *t);
/* Gives `broker` its network, for a test that has opened it on a host of its own. */
void test_broker_start(struct test_broker *t);
void test_broker_free(struct test_broker *t);
/* Runs the event loop until all that the session has done is on disk. */
void test_broker_settle(struct test_broker *t, struct omq_session *s);

/* As a network would, with the apps' events known by their serials. */
bool test_outbox_take(struct omq_outbox *outbox, uint64_t *serial, struct omq_bytes *submission);
void test_outbox_commit(struct omq_outbox *outbox, uint64_t serial, struct omq_cursor by);
