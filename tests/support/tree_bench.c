#include "tests/support/tree_bench.h"

#include <stdio.h>

#include "lab/tree/apps.h"
#include "tests/support/unit.h"

enum omq_err bench_give(struct bench *b, size_t link, const struct omq_tree_frame *frame) {
    struct omq_tree_cells cells = {0};
    struct omq_buf cell = {0};
    enum omq_err err = OMQ_OK;
    omq_tree_cells_queue(&cells, frame);
    for (size_t left; err == OMQ_OK && (left = omq_tree_cells_backlog(&cells)) > 0;) {
        omq_tree_cells_cut(&cells, &cell, OMQ_MIN(left + 8, OMQ_TREE_MAX_CELL));
        err = omq_tree_receive(b->t, b->links[link], omq_buf_view(&cell), b->now);
    }
    omq_tree_cells_free(&cells);
    omq_buf_free(&cell);
    return err;
}

enum omq_err bench_greet(struct bench *b, size_t link, const char *addresses) {
    b->links[link] = omq_tree_accept(b->t, b->now);
    return bench_give(
        b, link,
        &(struct omq_tree_frame){.type = OMQ_TREE_HELLO, .addresses = omq_bytes_of(addresses)});
}

struct omq_tree_peer *bench_peer_of(const struct bench *b, size_t link) {
    return omq_tree_links_find(b->t, b->links[link]);
}

enum omq_tree_peer_state bench_call(struct bench *b, size_t link, enum omq_tree_peer_kind kind) {
    char address[24];
    snprintf(address, sizeof address, "\2%02zu", link);
    b->links[link] = omq_tree_accept(b->t, b->now);
    assert_ok(bench_give(b, link,
                         &(struct omq_tree_frame){.type = OMQ_TREE_HELLO,
                                                  .number = kind,
                                                  .addresses = omq_bytes_of(address)}));
    return bench_peer_of(b, link)->state;
}

size_t bench_count_sent(struct bench *b, size_t link, enum omq_tree_frame_type type) {
    struct omq_tree_frame frame;
    size_t count = 0;
    while (omq_tree_cells_take(&bench_peer_of(b, link)->out, &frame) == OMQ_OK)
        count += frame.type == type;
    return count;
}

size_t bench_run(struct bench *b, omq_time duration) {
    struct omq_tree_action action;
    size_t sent = 0;
    for (omq_time end = b->now + duration; b->now < end; b->now += 10 * OMQ_MS)
        while (omq_tree_poll(b->t, &action, b->now))
            sent += action.cell.len;
    return sent;
}

int bench_set_up(void **state) {
    struct bench *b = omq_alloc(1, sizeof *b);
    b->test = test_swarm_new(1, "pace = eager\npublish_walk = 0\ndecoy = 0\ncover = 0", 1);
    omq_swarm_start_alone(b->test->swarm, 0);
    b->t = b->test->swarm->nodes[0].tree;
    b->now = b->test->swarm->event_queue.now;
    assert_ok(bench_greet(b, 0, "\1a"));
    assert_ok(bench_greet(b, 1, "\1b"));
    *state = b;
    return 0;
}

int bench_tear_down(void **state) {
    struct bench *b = *state;
    test_swarm_free(b->test);
    free(b);
    return 0;
}

enum omq_err bench_flood(struct bench *b, size_t link, uint64_t tree, bool forged) {
    struct omq_buf query = {0}, message = {0};
    struct omq_tree_frame frame = {.type = OMQ_TREE_FLOOD, .number = 1, .lease.seconds = 300};
    test_swarm_query(&query, 0);
    frame.query = omq_buf_view(&query);
    omq_store_u64(frame.lease.key, tree);
    omq_buf_u32(&message, forged ? 2 : 1);
    omq_buf_u32(&message, 0);
    omq_buf_put(&message, query.data, query.len);
    omq_apps_signer.sign(frame.lease.signature, frame.lease.key, "onionmq tree flood v1",
                         omq_buf_view(&message));
    enum omq_err err = bench_give(b, link, &frame);
    omq_buf_free(&query);
    omq_buf_free(&message);
    return err;
}

enum omq_err bench_give_event(struct bench *b, enum omq_tree_frame_type type,
                              struct omq_swarm_event event, uint64_t clock) {
    struct omq_buf bytes = {0};
    struct omq_tree_frame frame = {.type = type, .envelope.clock = clock};
    omq_apps_submission(&bytes, &event);
    assert_ok(omq_event_parse_submission(&frame.envelope.event, omq_buf_view(&bytes)));
    enum omq_err err = bench_give(b, 0, &frame);
    omq_buf_free(&bytes);
    return err;
}
