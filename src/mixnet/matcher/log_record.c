#include "mixnet/matcher/log_record.h"

struct omq_log_record *omq_log_record_copy(struct omq_tenants *all,
                                           const struct omq_stored_record *stored) {
    struct omq_log_record *record = omq_alloc(1, omq_log_record_size(stored->event.len));
    if (stored->event.len > 0)
        memcpy(record->bytes, stored->event.data, stored->event.len);
    if (omq_event_parse(&record->event, OMQ_BYTES(record->bytes, stored->event.len)) != OMQ_OK) {
        free(record);
        return NULL;
    }
    record->position = stored->position;
    record->time = stored->time;
    record->tenant = omq_tenant_get(all, stored->space);
    record->holders = 1;
    return record;
}

void omq_log_record_release(struct omq_log_record *record) {
    if (--record->holders == 0)
        free(record);
}

static struct omq_usage usage_of(const struct omq_log_record *record) {
    return (struct omq_usage){.soft = omq_log_record_size(record->event.whole.len)};
}

void omq_log_record_start_reading(struct omq_log_record *record) {
    record->holders++;
    if (record->readers++ == 0)
        omq_tenant_take(record->tenant, usage_of(record));
}

void omq_log_record_stop_reading(struct omq_log_record *record) {
    if (--record->readers == 0)
        omq_tenant_give(record->tenant, usage_of(record));
    omq_log_record_release(record);
}

size_t omq_log_record_size(size_t len) {
    return sizeof(struct omq_log_record) + len;
}

size_t omq_log_record_search(const struct omq_deque *records, uint64_t position) {
    size_t low = 0, high = records->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct omq_log_record *record = omq_deque_at(records, middle);
        if (record->position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}
