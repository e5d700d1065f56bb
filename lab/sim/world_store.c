/* The simulated store: one log and one retained map in memory, which every matcher follows. */
#include <stdlib.h>
#include <string.h>

#include "crypto/table.h"
#include "lab/sim/world_parts.h"

struct omq_world_entry {
    uint8_t key[2 * OMQ_ID_LEN]; /* of a retained value: its space and slot */
    UT_hash_handle hh;
    uint64_t life; /* of the matcher that appended it, until it is committed */
    struct omq_log_entry entry;
    uint8_t event[];
};

static struct omq_world_entry *fill(struct omq_world_entry *copy,
                                    const struct omq_log_entry *entry) {
    copy->entry = *entry;
    copy->entry.event.data = copy->event;
    if (entry->event.len > 0)
        memcpy(copy->event, entry->event.data, entry->event.len);
    return copy;
}

static struct omq_world_entry *copy_of(const struct omq_log_entry *entry) {
    return fill(omq_alloc(1, sizeof(struct omq_world_entry) + entry->event.len), entry);
}

void omq_world_store_commit(struct omq_world *w, const struct omq_log_entry *entry) {
    struct omq_world_entry *stored = copy_of(entry);
    stored->entry.position = ++w->store.head;
    omq_deque_push(&w->store.entries, stored);
    /* A matcher may trim the stored copy away before the next one has seen it. */
    struct omq_log_entry shown = *entry;
    shown.position = w->store.head;
    for (size_t n = 0; n < w->directory.node_count; n++) {
        if (!w->nodes[n].matcher)
            continue;
        omq_matcher_follow(w->nodes[n].matcher, &shown);
        omq_world_wake(&w->nodes[n].process, w->agenda.now);
    }
}

static void on_written(void *ctx, void *data) {
    const struct omq_world_node *node = ctx;
    const struct omq_world_entry *waiting = data;
    if (waiting->life == node->process.life)
        omq_world_store_commit(node->process.world, &waiting->entry);
}

static void append(void *ctx, const struct omq_log_entry *entry) {
    struct omq_world_node *node = ctx;
    struct omq_world *w = node->process.world;
    struct omq_world_entry *waiting =
        omq_agenda_add(&w->agenda, w->agenda.now + w->config.commit, on_written, node, NULL,
                       sizeof *waiting + entry->event.len);
    fill(waiting, entry)->life = node->process.life;
}

/* An erased slot keeps an empty entry, so that a slower matcher cannot bring a value back. */
static void retain(void *ctx, const uint8_t slot[static OMQ_ID_LEN],
                   const struct omq_log_entry *entry) {
    struct omq_world_store *store = &((struct omq_world_node *)ctx)->process.world->store;
    struct omq_world_entry *value = copy_of(entry), *old = NULL;
    memcpy(value->key, entry->space, OMQ_ID_LEN);
    memcpy(value->key + OMQ_ID_LEN, slot, OMQ_ID_LEN);
    HASH_FIND(hh, store->retained, value->key, sizeof value->key, old);
    if (old && old->entry.position > entry->position) {
        free(value);
        return;
    }
    HASH_REPLACE(hh, store->retained, key, sizeof value->key, value, old);
    free(old);
}

static void trim(void *ctx, uint64_t through) {
    struct omq_world_store *store = &((struct omq_world_node *)ctx)->process.world->store;
    for (; store->trimmed < through && store->entries.len > 0; store->trimmed++)
        free(omq_deque_pop(&store->entries));
}

struct omq_store omq_world_store_for(struct omq_world_node *node) {
    return (struct omq_store){node, append, retain, trim};
}

void omq_world_store_replay(struct omq_world_node *node) {
    struct omq_world *w = node->process.world;
    struct omq_world_store *store = &w->store;
    /* The matcher may trim and retain as it follows, so it is shown copies. */
    struct omq_deque copies = {0};
    for (const struct omq_world_entry *value = store->retained; value; value = value->hh.next)
        if (value->entry.event.len > 0)
            omq_deque_push(&copies, copy_of(&value->entry));
    size_t retained = copies.len;
    uint64_t trimmed = store->trimmed;
    for (size_t i = 0; i < store->entries.len; i++) {
        const struct omq_world_entry *stored = omq_deque_at(&store->entries, i);
        omq_deque_push(&copies, copy_of(&stored->entry));
    }
    for (size_t i = 0; copies.len > 0; i++) {
        struct omq_world_entry *copy = omq_deque_pop(&copies);
        if (i < retained)
            omq_matcher_restore(node->matcher, &copy->entry);
        else
            omq_matcher_follow(node->matcher, &copy->entry);
        free(copy);
    }
    omq_deque_free(&copies);
    omq_matcher_ready(node->matcher, store->log, trimmed);
    omq_world_wake(&node->process, w->agenda.now);
}

void omq_world_store_clear(struct omq_world_store *store) {
    OMQ_TABLE_FREE_ALL(store->retained);
    omq_deque_free_all(&store->entries);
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
    for (size_t i = 0; i < store->entries.len; i++) {
        const struct omq_world_entry *stored = omq_deque_at(&store->entries, i);
        omq_deque_push(&w->backup.entries, copy_of(&stored->entry));
    }
    for (const struct omq_world_entry *value = store->retained; value; value = value->hh.next) {
        struct omq_world_entry *copy = copy_of(&value->entry);
        memcpy(copy->key, value->key, sizeof copy->key);
        HASH_ADD(hh, w->backup.retained, key, sizeof copy->key, copy);
    }
}

void omq_world_swap_store(struct omq_world *w) {
    struct omq_world_store store = w->store;
    w->store = w->backup;
    w->backup = store;
}
