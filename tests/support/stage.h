/* stage.h - keepers on one log in memory, each moved a step at a time by the test.
 * Every actor subscribes to a/#. Payloads are "ACTOR NUMBER", and must arrive in that order. */
#ifndef OMQ_TESTS_SUPPORT_STAGE_H
#define OMQ_TESTS_SUPPORT_STAGE_H

#include "base/deque.h"
#include "proxy/keeper/keeper.h"

#define TEST_MAX_ACTORS 101
#define TEST_MAX_PUBLISHERS 4

struct test_wish {
    uint64_t id; /* 0 if the place is free */
    bool is_question;
    struct omq_buf query;
};

struct test_actor {
    struct test_stage *stage;
    struct omq_space *space;
    struct omq_keeper *keeper; /* NULL while stopped */
    struct omq_network_listener keeper_side;

    /* What survives a stop. The stored cursor lags, as the broker's does. */
    struct omq_keyring keyring;
    struct omq_cursor cursor, stored_cursor;
    struct omq_deque outbox;
    size_t committed;
    size_t received[TEST_MAX_PUBLISHERS];

    omq_time deadline;
    size_t taken;
    uint64_t position; /* the network's own cursor */
    struct test_wish wishes[8];
    struct omq_deque in_flight;
    uint64_t unreported; /* a serial that is in the log */
};

struct test_stage {
    omq_time now;
    struct omq_deque log;
    struct test_actor actors[TEST_MAX_ACTORS];
    size_t count;
};

/* Both take over the space, and start its actor. The first is the owner's. */
struct test_stage *test_stage_new(struct omq_space *owner);
struct test_actor *test_stage_add(struct test_stage *stage, struct omq_space *space);
/* Steps every actor until none has anything to do, or to wait for. */
void test_stage_settle(struct test_stage *stage);
/* Appends "GENERATION TOPIC=PAYLOAD\n" for each retained value of the apps, and counts them. */
size_t test_stage_retained(struct test_stage *stage, struct omq_buf *out);
void test_stage_free(struct test_stage *stage);

void test_actor_start(struct test_actor *actor);
/* As a crash: what was on its way may still reach the log. */
void test_actor_stop(struct test_actor *actor);
void test_actor_refresh(struct test_actor *actor);
void test_actor_publish(struct test_actor *actor, const char *topic, bool retain);
/* Gets one submission into the log and confirmed, and reads nothing. */
void test_actor_send(struct test_actor *actor);
/* Does one thing, chosen at random. False if there was nothing to do. */
bool test_actor_step(struct test_actor *actor);

#endif
