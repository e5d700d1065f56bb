#include "mixnet/mix/replay.h"

#include "crypto/table.h"

struct tag {
    uint8_t bytes[OMQ_REPLAY_TAG_LEN];
    UT_hash_handle hh;
};

struct omq_replay_round {
    omq_time round;
    bool closed;
    struct tag *tags;
    struct omq_pin pins[OMQ_CLASS_LIGHT + 1];
    UT_hash_handle hh;
};

static struct omq_replay_round *find(const struct omq_replay_filter *r, omq_time round) {
    struct omq_replay_round *found;
    HASH_FIND(hh, r->rounds, &round, sizeof round, found);
    return found;
}

static struct omq_replay_round *get(struct omq_replay_filter *r, omq_time round) {
    struct omq_replay_round *found = find(r, round);
    if (!found) {
        found = omq_alloc(1, sizeof *found);
        found->round = round;
        HASH_ADD(hh, r->rounds, round, sizeof round, found);
    }
    return found;
}

bool omq_replay_is_open(const struct omq_replay_filter *r, omq_time round) {
    const struct omq_replay_round *found = find(r, round);
    return round > r->floor && !(found && found->closed);
}

enum omq_err omq_replay_add(struct omq_replay_filter *r, omq_time round,
                            const uint8_t tag[static OMQ_REPLAY_TAG_LEN]) {
    struct tag *item;
    if (!omq_replay_is_open(r, round))
        return OMQ_ERR_REPLAY;
    struct omq_replay_round *found = get(r, round);
    HASH_FIND(hh, found->tags, tag, OMQ_REPLAY_TAG_LEN, item);
    if (item || r->tags == OMQ_REPLAY_MAX_TAGS)
        return item ? OMQ_ERR_REPLAY : OMQ_ERR_FULL;
    item = omq_alloc(1, sizeof *item);
    memcpy(item->bytes, tag, OMQ_REPLAY_TAG_LEN);
    HASH_ADD(hh, found->tags, bytes, OMQ_REPLAY_TAG_LEN, item);
    r->tags++;
    return OMQ_OK;
}

struct omq_pin *omq_replay_pin(struct omq_replay_filter *r, omq_time round, enum omq_class class) {
    return omq_replay_is_open(r, round) ? &get(r, round)->pins[class] : NULL;
}

bool omq_replay_serve(struct omq_replay_filter *r, omq_time round) {
    if (round > r->ceiling) {
        if (r->store && !r->store(r->ctx, round + OMQ_REPLAY_LEASE))
            return false;
        r->ceiling = round + OMQ_REPLAY_LEASE;
    }
    r->served = OMQ_MAX(r->served, round);
    return true;
}

static void close_round(struct omq_replay_filter *r, struct omq_replay_round *round) {
    r->tags -= HASH_COUNT(round->tags);
    OMQ_TABLE_FREE_ALL(round->tags);
    round->closed = true;
}

void omq_replay_close(struct omq_replay_filter *r, omq_time round) {
    close_round(r, get(r, round));
}

void omq_replay_expire(struct omq_replay_filter *r, omq_time before) {
    struct omq_replay_round *round, *next;
    HASH_ITER(hh, r->rounds, round, next) {
        if (round->round >= before)
            continue;
        r->floor = OMQ_MAX(r->floor, round->round);
        close_round(r, round);
        HASH_DEL(r->rounds, round);
        free(round);
    }
}

void omq_replay_stop(struct omq_replay_filter *r) {
    omq_time newest = OMQ_MAX(r->served, r->floor);
    if (r->store && newest < r->ceiling && r->store(r->ctx, newest))
        r->ceiling = newest;
    omq_replay_expire(r, OMQ_NEVER);
}
