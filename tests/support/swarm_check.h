/* swarm_check.h - what the tests of tree mode share: a swarm, a record of what its apps got, and
 * checks of the trees and paths inside it. */
#pragma once

#include "lab/tree/swarm.h"
#include "tree/links.h"

struct test_swarm {
    struct omq_swarm *swarm;
    struct omq_buf *delivered, *answers; /* for each node, the events' numbers as u64 */
};

/* `settings` is the text of a [tree] section, over the defaults. Every node starts down. */
struct test_swarm *test_swarm_new(size_t count, const char *settings, uint64_t seed);
void test_swarm_free(struct test_swarm *test);

/* Fails unless the node got exactly the events from `first` up to `end`, in that order. */
void test_swarm_expect(const struct test_swarm *test, size_t node, uint64_t first, uint64_t end);
/* Fails if following parents ever comes back to a node. With `whole`, every running node must also
 * reach the root of each tree that has one. Returns the number of roots. */
size_t test_swarm_check_trees(const struct test_swarm *test, bool whole);
/* The node that a link leads to. */
struct omq_tree *test_swarm_far(const struct test_swarm *test, const struct omq_tree_peer *peer);

/* Appends the query for a topic of lab/tree/apps.h. */
void test_swarm_query(struct omq_buf *out, uint64_t topic);
/* The id of each is the topic plus one. */
void test_swarm_subscribe(struct omq_swarm *swarm, size_t node, uint64_t topic);
void test_swarm_ask_retained(struct omq_swarm *swarm, size_t node, uint64_t topic);
/* The sum over running nodes of one counter, by its offset in struct omq_tree_counters. */
uint64_t test_swarm_total(const struct omq_swarm *swarm, size_t offset);
#define TEST_SWARM_TOTAL(swarm, name)                                                              \
    test_swarm_total(swarm, offsetof(struct omq_tree_counters, name))
