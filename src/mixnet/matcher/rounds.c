#include "mixnet/matcher/rounds.h"

#include <string.h>

#include "crypto/table.h"

struct omq_round {
    struct round_key {
        uint8_t exit[OMQ_ID_LEN];
        omq_time round;
    } key;
    struct omq_deque replies;
    omq_time began;
    UT_hash_handle hh;
};

static void finish(struct omq_rounds *rounds, struct omq_round *round, struct omq_deque *out) {
    while (round->replies.len > 0)
        omq_deque_push(out, omq_deque_pop(&round->replies));
    omq_deque_free(&round->replies);
    HASH_DEL(rounds->table, round);
    free(round);
}

void omq_rounds_add(struct omq_rounds *rounds, const struct omq_opened *opened, void *reply,
                    struct omq_deque *whole, omq_time now) {
    struct round_key key = {.round = opened->frame.round};
    struct omq_round *round;
    memcpy(key.exit, opened->origin.id, OMQ_ID_LEN);
    HASH_FIND(hh, rounds->table, &key, sizeof key, round);
    if (!round) {
        round = omq_alloc(1, sizeof *round);
        *round = (struct omq_round){key, .began = now};
        HASH_ADD(hh, rounds->table, key, sizeof key, round);
    }
    omq_deque_push(&round->replies, reply);
    if (round->replies.len >= opened->frame.count)
        finish(rounds, round, whole);
}

void omq_rounds_expire(struct omq_rounds *rounds, omq_time before, struct omq_deque *dropped) {
    while (rounds->table && rounds->table->began < before)
        finish(rounds, rounds->table, dropped);
}
