#include "mixnet/matcher/entry.h"

struct omq_entry *omq_entry_copy(struct omq_tenants *all, const struct omq_log_entry *stored) {
    struct omq_entry *entry = omq_alloc(1, omq_entry_size(stored->event.len));
    if (stored->event.len > 0)
        memcpy(entry->bytes, stored->event.data, stored->event.len);
    if (omq_event_parse(&entry->event, OMQ_BYTES(entry->bytes, stored->event.len)) != OMQ_OK) {
        free(entry);
        return NULL;
    }
    entry->position = stored->position;
    entry->time = stored->time;
    entry->tenant = omq_tenant_get(all, stored->space);
    entry->holders = 1;
    return entry;
}

void omq_entry_release(struct omq_entry *entry) {
    if (--entry->holders == 0)
        free(entry);
}

static struct omq_usage usage_of(const struct omq_entry *entry) {
    return (struct omq_usage){.soft = omq_entry_size(entry->event.whole.len)};
}

void omq_entry_start_reading(struct omq_entry *entry) {
    entry->holders++;
    if (entry->readers++ == 0)
        omq_tenant_take(entry->tenant, usage_of(entry));
}

void omq_entry_stop_reading(struct omq_entry *entry) {
    if (--entry->readers == 0)
        omq_tenant_give(entry->tenant, usage_of(entry));
    omq_entry_release(entry);
}

size_t omq_entry_size(size_t len) {
    return sizeof(struct omq_entry) + len;
}

size_t omq_entry_search(const struct omq_deque *entries, uint64_t position) {
    size_t low = 0, high = entries->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct omq_entry *entry = omq_deque_at(entries, middle);
        if (entry->position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
