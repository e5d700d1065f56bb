#include "lab/sim/world_store.h"

#include "base/deque.h"
#include "crypto/table.h"

struct record {
    uint8_t key[2 * OMQ_ID_LEN]; /* of a retained value: its space and slot */
    UT_hash_handle hh;
    uint64_t incarnation; /* of the matcher that appended it, until it is committed */
    struct omq_stored_record record;
    uint8_t event[];
};

struct contents {
    uint64_t log, head, trimmed;
    struct omq_deque records;
    struct record *retained;
};

struct omq_world_store {
    struct contents live, backup;
    struct listener {
        struct omq_world_process *process;
        struct omq_matcher *matcher;
    } listeners[OMQ_CASCADE_MAX_MATCHERS];
};

static struct record *fill(struct record *copy, const struct omq_stored_record *record) {
    copy->record = *record;
    copy->record.event.data = copy->event;
    if (record->event.len > 0)
        memcpy(copy->event, record->event.data, record->event.len);
    return copy;
}

static struct record *copy_of(const struct omq_stored_record *record) {
    return fill(omq_alloc(1, sizeof(struct record) + record->event.len), record);
}

static void commit(struct omq_world *w, const struct omq_stored_record *record) {
    struct record *stored = copy_of(record);
    stored->record.position = ++w->store->live.head;
    omq_deque_push(&w->store->live.records, stored);
    /* A matcher may trim the stored copy away before the next one has seen it. */
    struct omq_stored_record shown = *record;
    shown.position = w->store->live.head;
    for (size_t i = 0; i < w->config.matchers; i++) {
        const struct listener *listener = &w->store->listeners[i];
        if (!listener->matcher)
            continue;
        omq_matcher_follow(listener->matcher, &shown);
        omq_world_wake(listener->process, w->event_queue.now);
    }
}

void omq_world_inject(struct omq_world *w, const uint8_t space[static OMQ_ID_LEN],
                      struct omq_bytes event) {
    struct omq_stored_record record = {.time = w->event_queue.now, .event = event};
    memcpy(record.space, space, OMQ_ID_LEN);
    commit(w, &record);
}

static void on_written(void *ctx, void *data) {
    const struct omq_world_process *process = ctx;
    const struct record *waiting = data;
    if (waiting->incarnation == process->incarnation)
        commit(process->world, &waiting->record);
}

static void append(void *ctx, const struct omq_stored_record *record) {
    struct omq_world_process *process = ctx;
    struct omq_world *w = process->world;
    struct record *waiting =
        omq_event_queue_add(&w->event_queue, w->event_queue.now + w->config.commit, on_written,
                            process, NULL, sizeof *waiting + record->event.len);
    fill(waiting, record)->incarnation = process->incarnation;
}

/* An erased slot keeps an empty record, so that a slower matcher cannot bring a value back. */
static void retain(void *ctx, const uint8_t slot[static OMQ_ID_LEN],
                   const struct omq_stored_record *record) {
    struct contents *store = &((struct omq_world_process *)ctx)->world->store->live;
    struct record *value = copy_of(record), *old = NULL;
    memcpy(value->key, record->space, OMQ_ID_LEN);
    memcpy(value->key + OMQ_ID_LEN, slot, OMQ_ID_LEN);
    HASH_FIND(hh, store->retained, value->key, sizeof value->key, old);
    if (old && old->record.position > record->position) {
        free(value);
        return;
    }
    HASH_REPLACE(hh, store->retained, key, sizeof value->key, value, old);
    free(old);
}

static void trim(void *ctx, uint64_t through) {
    struct contents *store = &((struct omq_world_process *)ctx)->world->store->live;
    for (; store->trimmed < through && store->records.len > 0; store->trimmed++)
        free(omq_deque_pop(&store->records));
}

static bool read_event(void *ctx, uint64_t position, struct omq_buf *event, uint64_t *gone) {
    const struct contents *store = &((struct omq_world_process *)ctx)->world->store->live;
    const struct record *stored = position > store->trimmed
                                      ? omq_deque_at(&store->records, position - store->trimmed - 1)
                                      : NULL;
    *gone = OMQ_MAX(*gone, store->trimmed);
    if (stored)
        omq_buf_put(event, stored->event, stored->record.event.len);
    return stored;
}

struct omq_store omq_world_store_for(struct omq_world_process *process) {
    return (struct omq_store){
        .ctx = process, .append = append, .retain = retain, .trim = trim, .read = read_event};
}

void omq_world_store_follow(struct omq_world_process *process, struct omq_matcher *matcher) {
    struct omq_world *w = process->world;
    struct contents *store = &w->store->live;
    w->store->listeners[process->party.index] = (struct listener){process, matcher};
    if (!matcher)
        return;
    for (const struct record *value = store->retained; value; value = value->hh.next)
        if (value->record.event.len > 0)
            omq_matcher_restore(matcher, &value->record);
    uint64_t trimmed = store->trimmed;
    for (size_t i = 0; i < store->records.len; i++)
        omq_matcher_follow(matcher, &((struct record *)omq_deque_at(&store->records, i))->record);
    omq_matcher_ready(matcher, store->log, trimmed);
    omq_world_wake(process, w->event_queue.now);
}

static void clear(struct contents *store) {
    OMQ_TABLE_FREE_ALL(store->retained);
    omq_deque_free_all(&store->records);
    *store = (struct contents){0};
}

struct omq_world_store *omq_world_store_new(void) {
    return omq_alloc(1, sizeof(struct omq_world_store));
}

void omq_world_store_free(struct omq_world_store *store) {
    clear(&store->live);
    clear(&store->backup);
    free(store);
}

void omq_world_wipe_store(struct omq_world *w) {
    clear(&w->store->live);
    w->store->live.log = omq_rng_u64(w->rng) | 1;
}

void omq_world_back_up_store(struct omq_world *w) {
    const struct contents *store = &w->store->live;
    clear(&w->store->backup);
    w->store->backup = (struct contents){store->log, store->head, store->trimmed};
    for (size_t i = 0; i < store->records.len; i++) {
        const struct record *stored = omq_deque_at(&store->records, i);
        omq_deque_push(&w->store->backup.records, copy_of(&stored->record));
    }
    for (const struct record *value = store->retained; value; value = value->hh.next) {
        struct record *copy = copy_of(&value->record);
        memcpy(copy->key, value->key, sizeof copy->key);
        HASH_ADD(hh, w->store->backup.retained, key, sizeof copy->key, copy);
    }
}

void omq_world_swap_store(struct omq_world *w) {
    struct contents store = w->store->live;
    w->store->live = w->store->backup;
    w->store->backup = store;
}
