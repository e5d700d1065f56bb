/* The simulated store: one log and one retained map in memory, which every matcher follows. */
#include <stdlib.h>
#include <string.h>

#include "crypto/table.h"
#include "lab/sim/world_parts.h"

struct omq_world_record {
    uint8_t key[2 * OMQ_ID_LEN]; /* of a retained value: its space and slot */
    UT_hash_handle hh;
    uint64_t incarnation; /* of the matcher that appended it, until it is committed */
    struct omq_stored_record record;
    uint8_t event[];
};

static struct omq_world_record *fill(struct omq_world_record *copy,
                                     const struct omq_stored_record *record) {
    copy->record = *record;
    copy->record.event.data = copy->event;
    if (record->event.len > 0)
        memcpy(copy->event, record->event.data, record->event.len);
    return copy;
}

static struct omq_world_record *copy_of(const struct omq_stored_record *record) {
    return fill(omq_alloc(1, sizeof(struct omq_world_record) + record->event.len), record);
}

void omq_world_store_commit(struct omq_world *w, const struct omq_stored_record *record) {
    struct omq_world_record *stored = copy_of(record);
    stored->record.position = ++w->store.head;
    omq_deque_push(&w->store.records, stored);
    /* A matcher may trim the stored copy away before the next one has seen it. */
    struct omq_stored_record shown = *record;
    shown.position = w->store.head;
    for (size_t n = 0; n < w->directory.node_count; n++) {
        if (!w->nodes[n].matcher)
            continue;
        omq_matcher_follow(w->nodes[n].matcher, &shown);
        omq_world_wake(&w->nodes[n].process, w->event_queue.now);
    }
}

static void on_written(void *ctx, void *data) {
    const struct omq_world_node *node = ctx;
    const struct omq_world_record *waiting = data;
    if (waiting->incarnation == node->process.incarnation)
        omq_world_store_commit(node->process.world, &waiting->record);
}

static void append(void *ctx, const struct omq_stored_record *record) {
    struct omq_world_node *node = ctx;
    struct omq_world *w = node->process.world;
    struct omq_world_record *waiting =
        omq_event_queue_add(&w->event_queue, w->event_queue.now + w->config.commit, on_written,
                            node, NULL, sizeof *waiting + record->event.len);
    fill(waiting, record)->incarnation = node->process.incarnation;
}

/* An erased slot keeps an empty record, so that a slower matcher cannot bring a value back. */
static void retain(void *ctx, const uint8_t slot[static OMQ_ID_LEN],
                   const struct omq_stored_record *record) {
    struct omq_world_store *store = &((struct omq_world_node *)ctx)->process.world->store;
    struct omq_world_record *value = copy_of(record), *old = NULL;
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
    struct omq_world_store *store = &((struct omq_world_node *)ctx)->process.world->store;
    for (; store->trimmed < through && store->records.len > 0; store->trimmed++)
        free(omq_deque_pop(&store->records));
}

struct omq_store omq_world_store_for(struct omq_world_node *node) {
    return (struct omq_store){node, append, retain, trim};
}

void omq_world_store_replay(struct omq_world_node *node) {
    struct omq_world *w = node->process.world;
    struct omq_world_store *store = &w->store;
    /* The matcher may trim and retain as it follows, so it is shown copies. */
    struct omq_deque copies = {0};
    for (const struct omq_world_record *value = store->retained; value; value = value->hh.next)
        if (value->record.event.len > 0)
            omq_deque_push(&copies, copy_of(&value->record));
    size_t retained = copies.len;
    uint64_t trimmed = store->trimmed;
    for (size_t i = 0; i < store->records.len; i++) {
        const struct omq_world_record *stored = omq_deque_at(&store->records, i);
        omq_deque_push(&copies, copy_of(&stored->record));
    }
    for (size_t i = 0; copies.len > 0; i++) {
        struct omq_world_record *copy = omq_deque_pop(&copies);
        if (i < retained)
            omq_matcher_restore(node->matcher, &copy->record);
        else
            omq_matcher_follow(node->matcher, &copy->record);
        free(copy);
    }
    omq_deque_free(&copies);
    omq_matcher_ready(node->matcher, store->log, trimmed);
    omq_world_wake(&node->process, w->event_queue.now);
}

void omq_world_store_clear(struct omq_world_store *store) {
    OMQ_TABLE_FREE_ALL(store->retained);
    omq_deque_free_all(&store->records);
    *store = (struct omq_world_store){0};
}

void omq_world_wipe_store(struct omq_world *w) {
    omq_world_store_clear(&w->store);
    w->store.log = omq_rng_u64(w->rng) | 1;
}

void omq_world_back_up_store(struct omq_world *w) {
    const struct omq_world_store *store = &w->store;
    omq_world_store_clear(&w->backup);
    w->backup = (struct omq_world_store){store->log, store->head, store->trimmed};
    for (size_t i = 0; i < store->records.len; i++) {
        const struct omq_world_record *stored = omq_deque_at(&store->records, i);
        omq_deque_push(&w->backup.records, copy_of(&stored->record));
    }
    for (const struct omq_world_record *value = store->retained; value; value = value->hh.next) {
        struct omq_world_record *copy = copy_of(&value->record);
        memcpy(copy->key, value->key, sizeof copy->key);
        HASH_ADD(hh, w->backup.retained, key, sizeof copy->key, copy);
    }
}

void omq_world_swap_store(struct omq_world *w) {
    struct omq_world_store store = w->store;
    w->store = w->backup;
    w->backup = store;
}
