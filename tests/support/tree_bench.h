/* tree_bench.h - one tree-mode node, whose neighbours a test plays frame by frame.
 * Its links lead nowhere, and what it sends stays queued. */
#pragma once

#include "tests/support/swarm_check.h"

struct bench {
    struct test_swarm *test;
    struct omq_tree *t;
    uint64_t links[OMQ_TREE_MAX_LINKS];
    omq_time now;
};

/* The state is a bench with links 0 and 1, under eager and with no walks. */
int bench_set_up(void **state);
int bench_tear_down(void **state);
#define BENCH_TEST(name) cmocka_unit_test_setup_teardown(name, bench_set_up, bench_tear_down)

enum omq_err bench_greet(struct bench *b, size_t link, const char *addresses);
/* A member whose address is the link's number dials in. */
enum omq_tree_peer_state bench_call(struct bench *b, size_t link, enum omq_tree_peer_kind kind);
struct omq_tree_peer *bench_peer_of(const struct bench *b, size_t link);

enum omq_err bench_give(struct bench *b, size_t link, const struct omq_tree_frame *frame);
/* A tree for topic 0. */
enum omq_err bench_flood(struct bench *b, size_t link, uint64_t tree, bool forged);
/* By link 0. */
enum omq_err bench_give_event(struct bench *b, enum omq_tree_frame_type type,
                              struct omq_swarm_event event, uint64_t clock);

/* Empties a link's queue, and counts its frames of one type. */
size_t bench_count_sent(struct bench *b, size_t link, enum omq_tree_frame_type type);
/* Returns the bytes that the node sends in that time. */
size_t bench_run(struct bench *b, omq_time duration);
