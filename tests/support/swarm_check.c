#include "tests/support/swarm_check.h"

#include "tests/support/unit.h"
#include "tree/floods.h"

static void on_delivered(void *ctx, size_t node, const struct omq_swarm_event *event) {
    omq_buf_u64(&((struct test_swarm *)ctx)->delivered[node], event->number);
}

static void on_answer(void *ctx, size_t node, const struct omq_swarm_event *event) {
    omq_buf_u64(&((struct test_swarm *)ctx)->answers[node], event->number);
}

struct test_swarm *test_swarm_new(size_t count, const char *text, uint64_t seed) {
    static const struct omq_links links = {
        .latency = 100 * OMQ_MS, .spread = 0.8, .jitter = 20 * OMQ_MS};
    struct omq_tree_settings settings = {0};
    const struct omq_config_section sections[] = {{"tree", omq_tree_keys, &settings, NULL}, {0}};
    char *ini = omq_format("[tree]\ncell = 512\n%s\n", text);
    omq_config_defaults(omq_tree_keys, &settings);
    assert_ok(omq_config_parse(sections, omq_bytes_of(ini), "settings", NULL));
    free(ini);

    struct test_swarm *test = omq_alloc(1, sizeof *test);
    test->swarm = omq_swarm_new(count, &settings, &links, seed);
    test->swarm->hooks =
        (struct omq_swarm_hooks){.ctx = test, .delivered = on_delivered, .answer = on_answer};
    test->delivered = omq_alloc(count, sizeof *test->delivered);
    test->answers = omq_alloc(count, sizeof *test->answers);
    return test;
}

void test_swarm_free(struct test_swarm *test) {
    for (size_t i = 0; i < test->swarm->count; i++) {
        omq_buf_free(&test->delivered[i]);
        omq_buf_free(&test->answers[i]);
    }
    omq_swarm_free(test->swarm);
    free(test->delivered);
    free(test->answers);
    free(test);
}

void test_swarm_expect(const struct test_swarm *test, size_t node, uint64_t first, uint64_t end) {
    struct omq_reader r = omq_reader_of(omq_buf_view(&test->delivered[node]));
    for (uint64_t want = first; want < end; want++) {
        uint64_t got = omq_reader_u64(&r);
        if (r.failed || got != want)
            fail_msg("node %zu: wanted event %d, got %d", node, (int)want,
                     r.failed ? -1 : (int)got);
    }
    if (r.left > 0)
        fail_msg("node %zu got %zu events too many", node, r.left / sizeof first);
}

struct omq_tree *test_swarm_far(const struct test_swarm *test, const struct omq_tree_peer *peer) {
    return test->swarm->nodes[omq_swarm_index_of(&peer->address)].tree;
}

/* A parent that has restarted, and so dropped the link, ends the way like a dead one. */
static bool reaches_root(const struct test_swarm *test, const struct omq_tree *t,
                         const uint8_t *id) {
    for (size_t steps = 0; steps <= test->swarm->count; steps++) {
        const struct omq_tree_flood *flood = omq_tree_floods_find(t, id);
        if (!flood || !flood->parent)
            return flood && flood->path;
        const struct omq_tree *parent = test_swarm_far(test, flood->parent);
        if (!parent || parent->started > flood->parent->since)
            return false;
        t = parent;
    }
    fail_msg("a tree has a cycle");
    return false;
}

size_t test_swarm_check_trees(const struct test_swarm *test, bool whole) {
    const struct omq_swarm *swarm = test->swarm;
    size_t roots = 0;
    for (size_t i = 0; i < swarm->count; i++) {
        const struct omq_tree *t = swarm->nodes[i].tree;
        for (const struct omq_tree_flood *f = t ? t->floods->table : NULL; f; f = f->hh.next) {
            reaches_root(test, t, f->id);
            roots += f->path != NULL;
            for (size_t j = 0; whole && f->path && j < swarm->count; j++)
                if (swarm->nodes[j].tree && !reaches_root(test, swarm->nodes[j].tree, f->id))
                    fail_msg("node %zu does not reach the root at node %zu", j, i);
        }
    }
    return roots;
}

void test_swarm_query(struct omq_buf *out, uint64_t topic) {
    uint8_t key[OMQ_KEY_LEN] = {0};
    omq_store_u64(key, topic);
    omq_query_begin(out, key);
}

void test_swarm_subscribe(struct omq_swarm *swarm, size_t node, uint64_t topic) {
    const struct omq_network *network = &swarm->nodes[node].network;
    struct omq_buf query = {0};
    test_swarm_query(&query, topic);
    OMQ_ASSERT(network->subscribe(network->ctx, topic + 1, omq_buf_view(&query),
                                  (struct omq_feed_name){0}, 0, swarm->event_queue.now) == OMQ_OK);
    omq_buf_free(&query);
    omq_swarm_touch(&swarm->nodes[node]);
}

void test_swarm_ask_retained(struct omq_swarm *swarm, size_t node, uint64_t topic) {
    const struct omq_network *network = &swarm->nodes[node].network;
    struct omq_buf query = {0};
    test_swarm_query(&query, topic);
    struct omq_lookup_request lookup = {.kind = OMQ_ASK_RETAINED, .query = omq_buf_view(&query)};
    OMQ_ASSERT(network->ask(network->ctx, topic + 1, &lookup) == OMQ_OK);
    omq_buf_free(&query);
    omq_swarm_touch(&swarm->nodes[node]);
}

uint64_t test_swarm_total(const struct omq_swarm *swarm, size_t offset) {
    uint64_t total = 0, value;
    for (size_t i = 0; i < swarm->count; i++) {
        if (!swarm->nodes[i].tree)
            continue;
        memcpy(&value, (const char *)&swarm->nodes[i].tree->counters + offset, sizeof value);
        total += value;
    }
    return total;
}
