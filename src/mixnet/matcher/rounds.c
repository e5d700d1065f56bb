#include "mixnet/matcher/rounds.h"

#include "crypto/table.h"

struct place {
    uint32_t index;
    void *reply;
    UT_hash_handle hh;
};

struct omq_round {
    struct round_key {
        uint8_t exit[OMQ_ID_LEN];
        omq_time round;
    } key;
    struct place *places;
    omq_time began;
    UT_hash_handle hh;
};

static void finish(struct omq_rounds *rounds, struct omq_round *round, struct omq_deque *out) {
    for (const struct place *place = round->places; place; place = place->hh.next)
        omq_deque_push(out, place->reply);
    OMQ_TABLE_FREE_ALL(round->places);
    HASH_DEL(rounds->table, round);
    free(round);
}

static struct round_key key_of(const struct omq_opened *opened) {
    struct round_key key = {.round = opened->frame.round};
    memcpy(key.exit, opened->origin.id, OMQ_ID_LEN);
    return key;
}

static struct omq_round *find(const struct omq_rounds *rounds, struct round_key key) {
    struct omq_round *round;
    HASH_FIND(hh, rounds->table, &key, sizeof key, round);
    return round;
}

bool omq_rounds_have(const struct omq_rounds *rounds, const struct omq_opened *opened) {
    const struct omq_round *round = find(rounds, key_of(opened));
    struct place *place = NULL;
    if (round)
        HASH_FIND(hh, round->places, &opened->frame.index, sizeof place->index, place);
    return place != NULL;
}

void omq_rounds_add(struct omq_rounds *rounds, const struct omq_opened *opened, void *reply,
                    struct omq_deque *whole, omq_time now) {
    struct omq_round *round = find(rounds, key_of(opened));
    struct place *place = omq_alloc(1, sizeof *place);
    if (!round) {
        round = omq_alloc(1, sizeof *round);
        *round = (struct omq_round){key_of(opened), .began = now};
        HASH_ADD(hh, rounds->table, key, sizeof round->key, round);
    }
    *place = (struct place){opened->frame.index, reply};
    HASH_ADD(hh, round->places, index, sizeof place->index, place);
    if (HASH_COUNT(round->places) >= opened->frame.count)
        finish(rounds, round, whole);
}

void omq_rounds_expire(struct omq_rounds *rounds, omq_time before, struct omq_deque *dropped) {
    while (rounds->table && rounds->table->began < before)
        finish(rounds, rounds->table, dropped);
}
