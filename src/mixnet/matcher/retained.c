#include "mixnet/matcher/retained.h"

#include <utlist.h>

struct omq_retained_slot {
    uint8_t id[OMQ_ID_LEN];
    struct omq_log_record *record;
    UT_hash_handle hh;
    struct omq_retained_slot *prev, *next; /* among the tombstones */
};

/* A value counts the same before and after a move, so that a move always fits. */
static struct omq_usage usage_of(const struct omq_log_record *record) {
    return (struct omq_usage){.retained = omq_log_record_size(omq_event_sealed(record->event).len)};
}

static int compare_positions(const void *a, const void *b) {
    const struct omq_log_record *x = *(void *const *)a, *y = *(void *const *)b;
    return (x->position > y->position) - (x->position < y->position);
}

void omq_retained_tidy(struct omq_tenant *tenant) {
    void **kept = omq_alloc(tenant->retained.len, sizeof *kept);
    size_t count = 0;
    for (struct omq_log_record *record; (record = omq_deque_pop(&tenant->retained));) {
        if (record->replaced)
            omq_log_record_release(record);
        else
            kept[count++] = record;
    }
    qsort(kept, count, sizeof *kept, compare_positions);
    for (size_t i = 0; i < count; i++)
        omq_deque_push(&tenant->retained, kept[i]);
    tenant->replaced_bytes = 0;
    free(kept);
}

static bool is_erasure(const struct omq_log_record *record) {
    return record->event->flags & OMQ_EVENT_ERASE;
}

static struct omq_retained_slot *find(const struct omq_tenant *tenant, const uint8_t *id) {
    struct omq_retained_slot *slot;
    HASH_FIND(hh, tenant->slots, id, OMQ_ID_LEN, slot);
    return slot;
}

uint64_t omq_retained_position(const struct omq_tenant *tenant,
                               const uint8_t slot[static OMQ_ID_LEN]) {
    const struct omq_retained_slot *found = find(tenant, slot);
    return found ? found->record->position : 0;
}

static void note_generation(struct omq_tenant *tenant, uint32_t generation) {
    if (generation <= tenant->generation)
        return;
    tenant->generation = generation;
    tenant->old_values += tenant->new_values;
    tenant->new_values = 0;
}

/* Generation 0 holds the rotation records, and never moves. */
static void count(const struct omq_log_record *record, size_t change) {
    struct omq_tenant *tenant = record->tenant;
    if (tenant->all->watcher.value)
        tenant->all->watcher.value(tenant->all->watcher.ctx, record, change == 1);
    if (is_erasure(record) || record->event->generation == 0)
        return;
    if (record->event->generation < tenant->generation)
        tenant->old_values += change;
    else
        tenant->new_values += change;
}

static void add(struct omq_log_record *record) {
    struct omq_tenant *tenant = record->tenant;
    struct omq_retained_slot *slot = omq_alloc(1, sizeof *slot);
    memcpy(slot->id, record->event->slot, OMQ_ID_LEN);
    slot->record = record;
    record->holders++;
    HASH_ADD(hh, tenant->slots, id, OMQ_ID_LEN, slot);
    if (is_erasure(record))
        DL_APPEND(tenant->tombstones, slot);
    count(record, 1);
    if (!tenant->values)
        tenant->values = omq_value_index_new();
    omq_value_index_add(tenant->values, record->event, record->position, record);
    omq_deque_push(&tenant->retained, record);
    omq_tenant_take(tenant, usage_of(record));
}

static void drop(struct omq_tenant *tenant, struct omq_retained_slot *slot) {
    slot->record->replaced = true;
    tenant->replaced_bytes += usage_of(slot->record).retained;
    omq_tenant_give(tenant, usage_of(slot->record));
    count(slot->record, SIZE_MAX);
    omq_value_index_remove(tenant->values, slot->record->event, slot->record->position);
    if (is_erasure(slot->record))
        DL_DELETE(tenant->tombstones, slot);
    HASH_DEL(tenant->slots, slot);
    free(slot);
    if (tenant->replaced_bytes > tenant->used.retained)
        omq_retained_tidy(tenant);
}

static void save(const struct omq_store *store, const uint8_t slot[static OMQ_ID_LEN],
                 const struct omq_log_record *cause, struct omq_bytes event) {
    struct omq_stored_record stored = {
        .position = cause->position, .time = cause->time, .event = event};
    memcpy(stored.space, cause->tenant->id, OMQ_ID_LEN);
    store->retain(store->ctx, slot, &stored);
}

/* Empties a slot on account of a later record. */
static void erase(struct omq_retained_slot *slot, const struct omq_log_record *cause,
                  const struct omq_store *store) {
    save(store, slot->id, cause, (struct omq_bytes){0});
    drop(cause->tenant, slot);
}

/* While the log is replayed, a tombstone from the store can be later than the record in hand. */
static bool erase_tombstone(const struct omq_log_record *cause, const struct omq_store *store) {
    struct omq_retained_slot *oldest = cause->tenant->tombstones;
    if (!oldest || oldest->record->position >= cause->position)
        return false;
    erase(oldest, cause, store);
    return true;
}

/* What is no larger than the value that it frees always fits. A rotation record must fit even in a
 * full space. Tombstones give way, since a stray old value can keep a space rotating for ever. */
static bool make_room(const struct omq_log_record *record, uint64_t freed,
                      const struct omq_store *store) {
    const struct omq_tenant *tenant = record->tenant;
    uint64_t size = usage_of(record).retained;
    bool doubled = tenant->old_values > 0 || record->event->generation == 0;
    while (size > freed && !omq_tenant_may_retain(tenant, size - freed, doubled))
        if (!erase_tombstone(record, store))
            return false;
    return true;
}

static bool is_needed(const struct omq_log_record *record, size_t old_values) {
    return !is_erasure(record) || (old_values > 0 && record->event->body.len > 0);
}

static bool apply_write(struct omq_log_record *record, const struct omq_store *store) {
    struct omq_tenant *tenant = record->tenant;
    struct omq_retained_slot *slot = find(tenant, record->event->slot);
    if (slot && slot->record->position >= record->position)
        return true;
    uint64_t size = usage_of(record).retained, freed = slot ? usage_of(slot->record).retained : 0;
    if (slot)
        drop(tenant, slot);
    bool needed = is_needed(record, tenant->old_values);
    bool kept = needed && (size <= freed || make_room(record, 0, store));
    if (kept)
        add(record);
    save(store, record->event->slot, record, kept ? record->event->whole : (struct omq_bytes){0});
    return kept || is_erasure(record);
}

/* The source must still be there, so that a move which is repeated, or replayed from the log after
 * its tombstone has gone, does nothing. */
static bool apply_move(struct omq_log_record *record, const struct omq_move *move,
                       const struct omq_store *store) {
    struct omq_tenant *tenant = record->tenant;
    struct omq_retained_slot *source = find(tenant, move->slot);
    if (!source || source->record->position >= record->position)
        return true;
    if (!find(tenant, record->event->slot) && is_needed(record, tenant->old_values)) {
        if (!make_room(record, usage_of(source->record).retained, store))
            return false;
        add(record);
        save(store, record->event->slot, record, record->event->whole);
    }
    tenant->last_move = record->position;
    source = find(tenant, move->slot); /* a tombstone may have given way */
    if (source)
        erase(source, record, store);
    return true;
}

bool omq_retained_apply(struct omq_log_record *record, const struct omq_store *store) {
    struct omq_tenant *tenant = record->tenant;
    struct omq_move move;
    bool moved = omq_event_move(record->event, &move);
    note_generation(tenant, record->event->generation);
    bool fitted = moved ? apply_move(record, &move, store) : apply_write(record, store);
    const struct omq_retained_slot *slot = moved ? find(tenant, record->event->slot) : NULL;
    if (moved && (!slot || slot->record->position != record->position))
        record->event->tokens.len = 0;
    while (tenant->old_values == 0 && erase_tombstone(record, store))
        continue;
    return fitted;
}

void omq_retained_restore(struct omq_log_record *record) {
    struct omq_retained_slot *slot = find(record->tenant, record->event->slot);
    if (slot && slot->record->position >= record->position)
        return;
    if (slot)
        drop(record->tenant, slot);
    note_generation(record->tenant, record->event->generation);
    add(record);
}

void omq_retained_drop_all(struct omq_tenant *tenant) {
    while (tenant->slots)
        drop(tenant, tenant->slots);
}
