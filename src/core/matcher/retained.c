#include "core/matcher/retained.h"

struct omq_slot {
    uint8_t id[OMQ_ID_LEN];
    struct omq_entry *entry;
    UT_hash_handle hh;
};

static struct omq_usage usage_of(const struct omq_entry *entry) {
    return (struct omq_usage){.retained = omq_entry_size(entry->event.whole.len)};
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

static void erase(struct omq_tenant *tenant, struct omq_slot *slot) {
    slot->entry->replaced = true;
    tenant->replaced_bytes += usage_of(slot->entry).retained;
    omq_tenant_give(tenant, usage_of(slot->entry));
    HASH_DEL(tenant->slots, slot);
    free(slot);
    if (tenant->replaced_bytes > tenant->used.retained)
        omq_retained_tidy(tenant);
}

enum omq_retained_outcome omq_retained_apply(struct omq_entry *entry, bool stored) {
    struct omq_tenant *tenant = entry->tenant;
    struct omq_slot *slot;
    HASH_FIND(hh, tenant->slots, entry->event.slot, OMQ_ID_LEN, slot);
    if (slot && slot->entry->position >= entry->position)
        return OMQ_RETAINED_STALE;
    if (slot)
        erase(tenant, slot);
    if (entry->event.flags & OMQ_EVENT_ERASE)
        return OMQ_RETAINED_ERASED;
    if (!stored && !omq_tenant_may_retain(tenant, usage_of(entry).retained))
        return OMQ_RETAINED_NO_ROOM;
    slot = omq_alloc(1, sizeof *slot);
    memcpy(slot->id, entry->event.slot, OMQ_ID_LEN);
    slot->entry = entry;
    entry->holders++;
    HASH_ADD(hh, tenant->slots, id, OMQ_ID_LEN, slot);
    omq_deque_push(&tenant->retained, entry);
    omq_tenant_take(tenant, usage_of(entry));
    return OMQ_RETAINED_SET;
}

void omq_retained_clear(struct omq_tenant *tenant) {
    while (tenant->slots)
        erase(tenant, tenant->slots);
}
