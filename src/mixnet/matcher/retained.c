#include "mixnet/matcher/retained.h"

#include <utlist.h>

struct omq_slot {
    uint8_t id[OMQ_ID_LEN];
    struct omq_entry *entry;
    UT_hash_handle hh;
    struct omq_slot *prev, *next; /* among the tombstones */
};

/* A value counts the same before and after a move, so that a move always fits. */
static struct omq_usage usage_of(const struct omq_entry *entry) {
    return (struct omq_usage){.retained = omq_entry_size(omq_event_sealed(&entry->event).len)};
}

static int compare_positions(const void *a, const void *b) {
    const struct omq_entry *x = *(void *const *)a, *y = *(void *const *)b;
    return (x->position > y->position) - (x->position < y->position);
}

void omq_retained_tidy(struct omq_tenant *tenant) {
    void **kept = omq_alloc(tenant->retained.len, sizeof *kept);
    size_t count = 0;
    for (struct omq_entry *entry; (entry = omq_deque_pop(&tenant->retained));) {
        if (entry->replaced)
            omq_entry_release(entry);
        else
            kept[count++] = entry;
    }
    qsort(kept, count, sizeof *kept, compare_positions);
    for (size_t i = 0; i < count; i++)
        omq_deque_push(&tenant->retained, kept[i]);
    tenant->replaced_bytes = 0;
    free(kept);
}

static bool is_erasure(const struct omq_entry *entry) {
    return entry->event.flags & OMQ_EVENT_ERASE;
}

static struct omq_slot *find(const struct omq_tenant *tenant, const uint8_t *id) {
    struct omq_slot *slot;
    HASH_FIND(hh, tenant->slots, id, OMQ_ID_LEN, slot);
    return slot;
}

uint64_t omq_retained_position(const struct omq_tenant *tenant,
                               const uint8_t slot[static OMQ_ID_LEN]) {
    const struct omq_slot *found = find(tenant, slot);
    return found ? found->entry->position : 0;
}

static void note_generation(struct omq_tenant *tenant, uint32_t generation) {
    if (generation <= tenant->generation)
        return;
    tenant->generation = generation;
    tenant->old_values += tenant->new_values;
    tenant->new_values = 0;
}

/* Generation 0 holds the rotation records, and never moves. */
static void count(const struct omq_entry *entry, size_t change) {
    struct omq_tenant *tenant = entry->tenant;
    if (is_erasure(entry) || entry->event.generation == 0)
        return;
    if (entry->event.generation < tenant->generation)
        tenant->old_values += change;
    else
        tenant->new_values += change;
}

static void add(struct omq_entry *entry) {
    struct omq_tenant *tenant = entry->tenant;
    struct omq_slot *slot = omq_alloc(1, sizeof *slot);
    memcpy(slot->id, entry->event.slot, OMQ_ID_LEN);
    slot->entry = entry;
    entry->holders++;
    HASH_ADD(hh, tenant->slots, id, OMQ_ID_LEN, slot);
    if (is_erasure(entry))
        DL_APPEND(tenant->tombstones, slot);
    count(entry, 1);
    omq_deque_push(&tenant->retained, entry);
    omq_tenant_take(tenant, usage_of(entry));
}

static void drop(struct omq_tenant *tenant, struct omq_slot *slot) {
    slot->entry->replaced = true;
    tenant->replaced_bytes += usage_of(slot->entry).retained;
    omq_tenant_give(tenant, usage_of(slot->entry));
    count(slot->entry, SIZE_MAX);
    if (is_erasure(slot->entry))
        DL_DELETE(tenant->tombstones, slot);
    HASH_DEL(tenant->slots, slot);
    free(slot);
    if (tenant->replaced_bytes > tenant->used.retained)
        omq_retained_tidy(tenant);
}

static void save(const struct omq_store *store, const uint8_t slot[static OMQ_ID_LEN],
                 const struct omq_entry *cause, struct omq_bytes event) {
    struct omq_log_entry stored = {
        .position = cause->position, .time = cause->time, .event = event};
    memcpy(stored.space, cause->tenant->id, OMQ_ID_LEN);
    store->retain(store->ctx, slot, &stored);
}

/* Empties a slot on account of a later entry. */
static void erase(struct omq_slot *slot, const struct omq_entry *cause,
                  const struct omq_store *store) {
    save(store, slot->id, cause, (struct omq_bytes){0});
    drop(cause->tenant, slot);
}

/* While the log is replayed, a tombstone from the store can be later than the entry in hand. */
static bool erase_tombstone(const struct omq_entry *cause, const struct omq_store *store) {
    struct omq_slot *oldest = cause->tenant->tombstones;
    if (!oldest || oldest->entry->position >= cause->position)
        return false;
    erase(oldest, cause, store);
    return true;
}

/* What is no larger than the value that it frees always fits. A rotation record must fit even in a
 * full space. Tombstones give way, since a stray old value can keep a space rotating for ever. */
static bool make_room(const struct omq_entry *entry, uint64_t freed,
                      const struct omq_store *store) {
    const struct omq_tenant *tenant = entry->tenant;
    uint64_t size = usage_of(entry).retained;
    bool doubled = tenant->old_values > 0 || entry->event.generation == 0;
    while (size > freed && !omq_tenant_may_retain(tenant, size - freed, doubled))
        if (!erase_tombstone(entry, store))
            return false;
    return true;
}

static bool is_needed(const struct omq_entry *entry, size_t old_values) {
    return !is_erasure(entry) || (old_values > 0 && entry->event.body.len > 0);
}

static bool apply_write(struct omq_entry *entry, const struct omq_store *store) {
    struct omq_tenant *tenant = entry->tenant;
    struct omq_slot *slot = find(tenant, entry->event.slot);
    if (slot && slot->entry->position >= entry->position)
        return true;
    uint64_t size = usage_of(entry).retained, freed = slot ? usage_of(slot->entry).retained : 0;
    if (slot)
        drop(tenant, slot);
    bool needed = is_needed(entry, tenant->old_values);
    bool kept = needed && (size <= freed || make_room(entry, 0, store));
    if (kept)
        add(entry);
    save(store, entry->event.slot, entry, kept ? entry->event.whole : (struct omq_bytes){0});
    return kept || is_erasure(entry);
}

/* The source must still be there, so that a move which is repeated, or replayed from the log after
 * its tombstone has gone, does nothing. */
static bool apply_move(struct omq_entry *entry, const struct omq_move *move,
                       const struct omq_store *store) {
    struct omq_tenant *tenant = entry->tenant;
    struct omq_slot *source = find(tenant, move->slot);
    if (!source || source->entry->position >= entry->position)
        return true;
    if (!find(tenant, entry->event.slot) && is_needed(entry, tenant->old_values)) {
        if (!make_room(entry, usage_of(source->entry).retained, store))
            return false;
        add(entry);
        save(store, entry->event.slot, entry, entry->event.whole);
    }
    tenant->last_move = entry->position;
    source = find(tenant, move->slot); /* a tombstone may have given way */
    if (source)
        erase(source, entry, store);
    return true;
}

bool omq_retained_apply(struct omq_entry *entry, const struct omq_store *store) {
    struct omq_tenant *tenant = entry->tenant;
    struct omq_move move;
    bool moved = omq_event_move(&entry->event, &move);
    note_generation(tenant, entry->event.generation);
    bool fitted = moved ? apply_move(entry, &move, store) : apply_write(entry, store);
    const struct omq_slot *slot = moved ? find(tenant, entry->event.slot) : NULL;
    if (moved && (!slot || slot->entry->position != entry->position))
        entry->event.tokens.len = 0;
    while (tenant->old_values == 0 && erase_tombstone(entry, store))
        continue;
    return fitted;
}

void omq_retained_restore(struct omq_entry *entry) {
    struct omq_slot *slot = find(entry->tenant, entry->event.slot);
    if (slot && slot->entry->position >= entry->position)
        return;
    if (slot)
        drop(entry->tenant, slot);
    note_generation(entry->tenant, entry->event.generation);
    add(entry);
}

void omq_retained_drop_all(struct omq_tenant *tenant) {
    while (tenant->slots)
        drop(tenant, tenant->slots);
}
