/* A neighbour in a small swarm sends whatever it likes.
 * The input is records of op:u8 | bytes:bytes16. The op says whether the bytes are a cell or a
 * frame, which of node 0's links they come by, and whether a frame names a real path. */

#include "lab/tree/swarm.h"
#include "tests/support/fuzz.h"
#include "tests/support/swarm_check.h"
#include "tree/paths.h"

#define NODES 3
#define MAX_RECORDS 64

enum { AS_CELL = 1, SECOND_LINK = 2, REAL_PATH = 4, THEN_WAIT = 8 };

static void check_round_trip(const struct omq_tree_frame *frame, struct omq_bytes bytes) {
    struct omq_buf again = {0};
    omq_tree_frame_write(&again, frame);
    OMQ_ASSERT(omq_bytes_equal(omq_buf_view(&again), bytes));
    omq_buf_free(&again);
}

static void play(struct omq_swarm *swarm, uint8_t op, struct omq_bytes bytes) {
    struct omq_tree *t = swarm->nodes[0].tree;
    struct omq_tree_peer *peer = t->links->places[op & SECOND_LINK ? 1 : 0];
    struct omq_tree_frame frame;
    if (op & AS_CELL) {
        omq_tree_receive(t, peer ? peer->number : 0, bytes, swarm->event_queue.now);
        omq_swarm_touch(&swarm->nodes[0]);
    } else if (omq_tree_frame_parse(&frame, bytes) == OMQ_OK) {
        check_round_trip(&frame, bytes);
        if (op & REAL_PATH && t->paths->table) {
            memcpy(frame.id, t->paths->table->id, OMQ_ID_LEN);
            frame.number = t->paths->table->swap.version;
        }
        omq_swarm_inject(swarm, op & SECOND_LINK ? 2 : 1, 0, &frame);
    }
    omq_swarm_run(swarm, op & THEN_WAIT ? 3 * OMQ_SECOND : 10 * OMQ_MS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_tree_settings settings = {0};
    omq_config_defaults(omq_tree_keys, &settings);
    settings.pace = OMQ_PACE_EAGER;
    settings.cell = OMQ_TREE_MIN_CELL;
    settings.shell = OMQ_SECOND;
    struct omq_swarm *swarm = omq_swarm_new(NODES, &settings, &(struct omq_links){OMQ_MS}, 1);
    for (size_t node = 0; node < NODES; node++) {
        omq_swarm_start_alone(swarm, node);
        if (node > 0)
            omq_swarm_introduce(swarm, 0, node);
    }
    test_swarm_subscribe(swarm, 0, 0);
    omq_swarm_run(swarm, OMQ_SECOND);

    struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size));
    for (size_t i = 0; i < MAX_RECORDS && r.left > 0 && !r.failed; i++) {
        uint8_t op = omq_reader_u8(&r);
        play(swarm, op, omq_reader_bytes16(&r));
    }
    omq_swarm_free(swarm);
    return 0;
}
