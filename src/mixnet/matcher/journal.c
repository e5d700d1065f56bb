#include "mixnet/matcher/journal.h"

#include "mixnet/matcher/retained.h"

#define MAX_PENDING (64 * OMQ_MIB)
#define MAX_SETTLING OMQ_HOUR

static struct omq_entry *find(const struct omq_tenant *tenant, const uint8_t *ref) {
    struct omq_entry *entry;
    HASH_FIND(hh, tenant->by_id, ref, OMQ_EVENT_REF_LEN, entry);
    return entry;
}

const struct omq_entry *omq_journal_find(const struct omq_tenant *tenant,
                                         const uint8_t ref[static 8]) {
    return find(tenant, ref);
}

static const struct omq_entry *find_id(const struct omq_tenant *tenant, const uint8_t *id) {
    struct omq_entry *entry = find(tenant, id);
    if (!entry || memcmp(entry->event.id, id, OMQ_ID_LEN) != 0)
        HASH_FIND(hh, tenant->resealed, id, OMQ_ID_LEN, entry);
    return entry;
}

static bool is_logged(const struct omq_tenant *tenant, const struct omq_event *event) {
    return !omq_event_move(event, NULL) && find_id(tenant, event->id);
}

static bool has_attempt(const struct omq_tenant *tenant, const struct omq_event *event,
                        struct omq_bytes submission) {
    struct omq_attempt attempts[OMQ_EVENT_MAX_ATTEMPTS];
    for (size_t i = omq_event_read_attempts(attempts, submission); i-- > 0;) {
        uint8_t id[OMQ_ID_LEN];
        memcpy(id, event->id, sizeof id);
        omq_event_mask_id(id, event->generation ^ attempts[i].generation);
        const struct omq_entry *entry = find_id(tenant, id);
        if (entry && entry->position <= attempts[i].position)
            return true;
    }
    return false;
}

static bool is_past_fence(const struct omq_journal *log, const struct omq_tenant *tenant,
                          struct omq_bytes submission) {
    struct omq_fence fence;
    struct omq_pending *pending;
    uint8_t key[2 * OMQ_ID_LEN];
    if (!omq_event_read_fence(&fence, submission))
        return false;
    memcpy(key, tenant->id, OMQ_ID_LEN);
    memcpy(key + OMQ_ID_LEN, fence.slot, OMQ_ID_LEN);
    HASH_FIND(by_slot, log->fences, key, sizeof key, pending);
    return pending || omq_retained_position(tenant, fence.slot) > fence.position;
}

bool omq_journal_is_void(const struct omq_journal *log, const struct omq_tenant *tenant,
                         const struct omq_event *event, struct omq_bytes submission) {
    return has_attempt(tenant, event, submission) || is_past_fence(log, tenant, submission);
}

/* A value that the owner moves has the same id as its publisher's resent one, and both count. */
static struct omq_pending *find_pending(const struct omq_journal *log, const uint8_t *space,
                                        const struct omq_event *event,
                                        uint8_t key[static 2 * OMQ_ID_LEN]) {
    struct omq_pending *pending;
    memcpy(key, space, OMQ_ID_LEN);
    memcpy(key + OMQ_ID_LEN, event->id, OMQ_ID_LEN);
    key[OMQ_ID_LEN] ^= omq_event_move(event, NULL);
    HASH_FIND(hh, log->pending, key, sizeof pending->key, pending);
    return pending;
}

static void drop_pending(struct omq_journal *log, struct omq_pending *pending) {
    omq_tenant_give(omq_tenant_get(log->tenants, pending->key),
                    (struct omq_usage){.young = pending->size});
    log->pending_bytes -= pending->size;
    HASH_DEL(log->pending, pending);
    if (pending->is_fence) {
        OMQ_ASSERT(log->fences);
        HASH_DELETE(by_slot, log->fences, pending);
    }
    free(pending);
}

bool omq_journal_has_room(const struct omq_journal *log, const struct omq_tenant *tenant) {
    return log->pending_bytes < MAX_PENDING && omq_tenant_may_log(tenant);
}

void omq_journal_submit(struct omq_journal *log, struct omq_tenant *tenant,
                        const struct omq_event *event, const uint8_t chain[static OMQ_ID_LEN],
                        omq_time now) {
    /* The disk needs no more than the second, and a finer time would help to trace the sender. */
    omq_time utc = now - log->ages.offset;
    struct omq_log_entry stored = {.time = utc - utc % OMQ_SECOND, .event = event->whole};
    uint8_t key[2 * OMQ_ID_LEN];
    if (is_logged(tenant, event) || find_pending(log, tenant->id, event, key))
        return;
    struct omq_pending *pending = omq_alloc(1, sizeof *pending);
    memcpy(pending->key, key, sizeof key);
    memcpy(pending->chain, chain, OMQ_ID_LEN);
    pending->ticket = ++log->ticket;
    pending->size = omq_entry_size(event->whole.len);
    HASH_ADD(hh, log->pending, key, sizeof key, pending);
    pending->is_fence = event->generation == 0 && (event->flags & OMQ_EVENT_RETAIN);
    memcpy(pending->slot_key, tenant->id, OMQ_ID_LEN);
    memcpy(pending->slot_key + OMQ_ID_LEN, event->slot, OMQ_ID_LEN);
    if (pending->is_fence)
        HASH_ADD(by_slot, log->fences, slot_key, sizeof pending->slot_key, pending);
    log->pending_bytes += pending->size;
    omq_tenant_take(tenant, (struct omq_usage){.young = pending->size});
    memcpy(stored.space, tenant->id, OMQ_ID_LEN);
    log->store.append(log->store.ctx, &stored);
}

uint64_t omq_journal_committed(const struct omq_journal *log) {
    return log->pending ? log->pending->ticket - 1 : log->ticket;
}

static struct omq_usage youth_of(const struct omq_entry *entry) {
    return (struct omq_usage){.young = omq_entry_size(entry->event.whole.len)};
}

struct omq_entry *omq_journal_follow(struct omq_journal *log, const struct omq_log_entry *stored,
                                     uint8_t chain[static OMQ_ID_LEN]) {
    uint8_t key[2 * OMQ_ID_LEN];
    memset(chain, 0, OMQ_ID_LEN);
    if (stored->position <= log->head)
        return NULL;
    log->head = stored->position;
    struct omq_entry *entry = omq_entry_copy(log->tenants, stored);
    if (!entry)
        return NULL;
    struct omq_tenant *tenant = entry->tenant;
    struct omq_pending *pending = find_pending(log, tenant->id, &entry->event, key);
    if (pending) {
        memcpy(chain, pending->chain, OMQ_ID_LEN);
        drop_pending(log, pending);
    }
    if (is_logged(tenant, &entry->event)) {
        omq_entry_release(entry);
        return NULL;
    }
    if (!omq_event_move(&entry->event, NULL))
        entry->table = find(tenant, entry->event.id) ? OMQ_ENTRY_RESEALED : OMQ_ENTRY_FIRST;
    if (entry->table == OMQ_ENTRY_RESEALED)
        HASH_ADD(hh, tenant->resealed, event.id, OMQ_ID_LEN, entry);
    else if (entry->table == OMQ_ENTRY_FIRST)
        HASH_ADD(hh, tenant->by_id, event.id, OMQ_EVENT_REF_LEN, entry);
    omq_deque_push(&log->entries, entry);
    omq_deque_push(&tenant->entries, entry);
    log->bytes += youth_of(entry).young + (tenant->entries.len == 1 ? OMQ_TENANT_SIZE : 0);
    omq_tenant_take(tenant, youth_of(entry));
    return entry;
}

static void drop_oldest(struct omq_journal *log) {
    struct omq_entry *entry = omq_deque_pop(&log->entries);
    omq_deque_pop(&entry->tenant->entries);
    if (entry->table == OMQ_ENTRY_RESEALED)
        HASH_DEL(entry->tenant->resealed, entry);
    else if (entry->table == OMQ_ENTRY_FIRST)
        HASH_DEL(entry->tenant->by_id, entry);
    if (log->aged > 0)
        log->aged--;
    else
        omq_tenant_give(entry->tenant, youth_of(entry));
    log->bytes -= youth_of(entry).young + (entry->tenant->entries.len == 0 ? OMQ_TENANT_SIZE : 0);
    log->trimmed = entry->position;
    omq_entry_release(entry);
}

void omq_journal_trim(struct omq_journal *log, omq_time now) {
    const struct omq_matcher_limits *limits = &log->tenants->limits;
    uint64_t before = log->trimmed;
    /* Every clock of a small network may be wrong at boot, so there is time to correct them. */
    bool settled = now - OMQ_RUN_START >= omq_time_min(limits->min_age, MAX_SETTLING);
    struct omq_entry *entry;
    omq_ages_date(&log->ages, &log->entries, now);
    while ((entry = omq_deque_at(&log->entries, log->aged)) &&
           omq_ages_of(&log->ages, entry, now) >= limits->min_age) {
        omq_tenant_give(entry->tenant, youth_of(entry));
        log->aged++;
    }
    while (log->aged > 0 && (entry = omq_deque_at(&log->entries, 0)) &&
           (log->bytes > limits->log_size ||
            (settled && omq_ages_of(&log->ages, entry, now) >= limits->max_age)))
        drop_oldest(log);
    if (log->trimmed != before)
        log->store.trim(log->store.ctx, log->trimmed);
}

void omq_journal_clear(struct omq_journal *log) {
    while (log->pending)
        drop_pending(log, log->pending);
    while (log->entries.len > 0)
        drop_oldest(log);
    omq_deque_free(&log->entries);
}

static uint64_t search(const struct omq_journal *log, omq_time since, omq_time age) {
    size_t low = 0, high = log->entries.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct omq_entry *entry = omq_deque_at(&log->entries, middle);
        if (entry->time < since)
            low = middle + 1;
        else
            high = middle;
    }
    if (low > 0)
        return ((const struct omq_entry *)omq_deque_at(&log->entries, low - 1))->position;
    return age < log->tenants->limits.min_age ? log->trimmed : 0;
}

uint64_t omq_journal_position_at(const struct omq_journal *log, omq_time since, omq_time now) {
    return search(log, since, omq_time_since(now, since));
}

uint64_t omq_journal_position_before(const struct omq_journal *log, omq_time since, omq_time now) {
    omq_time doubt = since <= OMQ_RUN_START ? log->ages.doubt : 0;
    return search(log, omq_time_since(since, doubt), omq_time_since(now, since));
}
