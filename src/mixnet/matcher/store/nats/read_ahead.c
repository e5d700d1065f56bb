#include "mixnet/matcher/store/nats/read_ahead.h"

#include "crypto/table.h"

#define MAX_RUNS 8
#define RUN_MESSAGES 1024
#define RUN_BYTES OMQ_MIB
#define MAX_BYTES (16 * OMQ_MIB)

struct omq_ahead_record {
    uint64_t position;
    size_t len;
    UT_hash_handle hh;
    uint8_t event[];
};

static struct omq_ahead_record *find(const struct omq_read_ahead *r, uint64_t position) {
    struct omq_ahead_record *record;
    HASH_FIND(hh, r->records, &position, sizeof position, record);
    return record;
}

static void drop(struct omq_read_ahead *r, struct omq_ahead_record *record) {
    r->bytes -= sizeof *record + record->len;
    HASH_DEL(r->records, record);
    free(record);
}

bool omq_read_ahead_take(struct omq_read_ahead *r, uint64_t position, struct omq_buf *event) {
    struct omq_ahead_record *record = find(r, position);
    if (!record) {
        omq_read_ahead_want(r, (struct omq_wanted_run){position});
        return false;
    }
    omq_buf_put(event, record->event, record->len);
    drop(r, record);
    return true;
}

bool omq_read_ahead_next(struct omq_read_ahead *r, struct omq_wanted_run *out) {
    struct omq_wanted_run *run = omq_deque_pop(&r->wanted);
    if (!run)
        return false;
    *out = *run;
    free(run);
    return true;
}

/* A run that somebody waits for has read nothing yet. Others give way to it. */
void omq_read_ahead_want(struct omq_read_ahead *r, struct omq_wanted_run run) {
    struct omq_wanted_run *begun = NULL;
    if (run.messages >= RUN_MESSAGES || run.bytes >= RUN_BYTES)
        return;
    for (size_t i = 0; i < r->wanted.len; i++) {
        struct omq_wanted_run *other = omq_deque_at(&r->wanted, i);
        if (other->position == run.position) {
            *other = other->messages < run.messages ? *other : run;
            return;
        }
        begun = other->messages > 0 ? other : begun;
    }
    if (r->wanted.len < MAX_RUNS)
        omq_deque_push(&r->wanted, omq_dup(&run, sizeof run));
    else if (begun && run.messages == 0)
        *begun = run;
}

/* The limit may be passed by the newest, so that a large event leaves the rest of its batch. */
void omq_read_ahead_add(void *ctx, const struct omq_stored_record *stored) {
    struct omq_read_ahead *r = ctx;
    struct omq_ahead_record *record = find(r, stored->position);
    if (record)
        drop(r, record);
    while (r->records && r->bytes > MAX_BYTES)
        drop(r, r->records);
    record = omq_alloc(1, sizeof *record + stored->event.len);
    *record = (struct omq_ahead_record){stored->position, stored->event.len};
    if (record->len > 0)
        memcpy(record->event, stored->event.data, record->len);
    HASH_ADD(hh, r->records, position, sizeof record->position, record);
    r->bytes += sizeof *record + record->len;
}

void omq_read_ahead_free(struct omq_read_ahead *r) {
    OMQ_TABLE_FREE_ALL(r->records);
    omq_deque_free_all(&r->wanted);
}
