/* loop.h - an event loop and a transport for tests of src/net, all on loopback. */
#pragma once

#include "net/endpoint.h"
#include "net/transport.h"
#include "tests/support/unit.h"

struct test_loop {
    struct event_base *base;
    struct omq_transport *tcp;
    char *dir;
};

/* cmocka fixtures: *state is a struct test_loop. */
int test_loop_setup(void **state);
int test_loop_teardown(void **state);
#define test_with_loop(test)                                                                       \
    cmocka_unit_test_setup_teardown(test, test_loop_setup, test_loop_teardown)

/* Runs the loop until the condition holds, and fails the test if it takes a minute. */
#define run_until(loop, condition)                                                                 \
    for (omq_time began_ = 0; !(condition);)                                                       \
    test_loop_turn(loop, &began_, #condition)
void test_loop_turn(const struct test_loop *loop, omq_time *began, const char *what);

/* A listening socket on a free loopback port, and its address. */
int test_listen(struct omq_endpoint_text *address);
