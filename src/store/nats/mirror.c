#include "store/nats/mirror.h"

#include <stdlib.h>

#include "crypto/random.h"

struct place {
    uint64_t sequence, position;
};

static void note(struct omq_deque *places, uint64_t sequence, uint64_t position) {
    omq_deque_push(places, omq_dup(&(struct place){sequence, position}, sizeof(struct place)));
}

static enum omq_err overtaken(struct omq_diag *diag) {
    return OMQ_FAIL(diag, OMQ_ERR_EXPIRED, "start this matcher again",
                    "the log in NATS was trimmed past what this matcher has read");
}

static enum omq_err take_batch(void *ctx, uint64_t sequence, struct omq_bytes batch,
                               struct omq_diag *diag) {
    struct omq_mirror *m = ctx;
    uint64_t before = m->position;
    if (sequence != m->sequence)
        return sequence < m->sequence ? OMQ_OK : overtaken(diag);
    enum omq_err err = omq_nats_batch_read(batch, &m->position, NULL, NULL, diag);
    if (err)
        return err;
    note(&m->starts, m->sequence++, before);
    m->emit(m->ctx, false, before, batch);
    return OMQ_OK;
}

static void measure(void *ctx, const struct omq_log_entry *entry) {
    *(size_t *)ctx = entry->event.len;
}

static enum omq_err take_retained(void *ctx, uint64_t sequence, struct omq_bytes value,
                                  struct omq_diag *diag) {
    struct omq_mirror *m = ctx;
    uint64_t position = 0;
    size_t len = 0;
    enum omq_err err = omq_nats_batch_read(value, &position, measure, &len, diag);
    if (!err && len == 0)
        note(&m->removals, sequence, position);
    else if (!err)
        m->emit(m->ctx, true, 0, value);
    return err;
}

static enum omq_err find_mark(struct omq_mirror *m, struct omq_diag *diag) {
    struct omq_nats_mark fresh = {.log = 1 + omq_rng_below(omq_rng_system(), INT64_MAX)};
    uint64_t first;
    enum omq_err err = omq_cluster_mark(m->cluster, &m->mark, diag);
    if (err != OMQ_ERR_NOT_FOUND)
        return err;
    err = omq_cluster_extent(m->cluster, &first, &fresh.sequence, diag);
    if (!err)
        err = omq_cluster_set_mark(m->cluster, &fresh, diag);
    return err ? err : omq_cluster_mark(m->cluster, &m->mark, diag);
}

/* The mark is read first. Values are stored before the trim that passes them, so the bucket then
 * has everything from before the mark. */
enum omq_err omq_mirror_start(struct omq_mirror *m, struct omq_diag *diag) {
    enum omq_err err = omq_cluster_connect(m->cluster, diag);
    if (!err && m->sequence == 0) {
        err = find_mark(m, diag);
        if (!err)
            err = omq_cluster_scan_retained(m->cluster, take_retained, m, diag);
        m->sequence = err ? 0 : m->mark.sequence;
        m->position = m->mark.position;
    }
    return err ? err : omq_cluster_scan_log(m->cluster, m->sequence, take_batch, m, diag);
}

enum omq_err omq_mirror_read(struct omq_mirror *m, struct omq_diag *diag) {
    struct omq_buf batch = {0};
    enum omq_err err = omq_cluster_get(m->cluster, m->sequence, &batch, diag);
    if (!err)
        err = take_batch(m, m->sequence, omq_buf_view(&batch), diag);
    omq_buf_free(&batch);
    return err;
}

enum omq_err omq_mirror_check(struct omq_mirror *m, struct omq_diag *diag) {
    uint64_t first, end;
    enum omq_err err = omq_cluster_extent(m->cluster, &first, &end, diag);
    return !err && first > m->sequence ? overtaken(diag) : err;
}

enum omq_err omq_mirror_retain(struct omq_mirror *m, const uint8_t slot[static OMQ_ID_LEN],
                               const struct omq_log_entry *entry, struct omq_diag *diag) {
    struct omq_buf value = {0};
    uint64_t sequence;
    omq_nats_batch_add(&value, entry);
    enum omq_err err =
        omq_cluster_retain(m->cluster, entry->space, slot, omq_buf_view(&value), &sequence, diag);
    if (!err && sequence && entry->event.len == 0)
        note(&m->removals, sequence, entry->position);
    omq_buf_free(&value);
    return err;
}

enum omq_err omq_mirror_trim(struct omq_mirror *m, uint64_t through, struct omq_diag *diag) {
    struct omq_nats_mark mark = {m->mark.log, through, m->sequence, m->position};
    const struct place *place;
    while ((place = omq_deque_at(&m->starts, 1)) && place->position <= through)
        free(omq_deque_pop(&m->starts));
    if (through < m->position && (place = omq_deque_at(&m->starts, 0))) {
        mark.sequence = place->sequence;
        mark.position = place->position;
    }
    enum omq_err err = omq_cluster_set_mark(m->cluster, &mark, diag);
    /* A removal is needed only while the log holds a value that it must outrank. */
    while (!err && (place = omq_deque_at(&m->removals, 0)) && place->position <= through) {
        err = omq_cluster_unretain(m->cluster, place->sequence, diag);
        if (!err)
            free(omq_deque_pop(&m->removals));
    }
    return err;
}

void omq_mirror_free(struct omq_mirror *m) {
    omq_cluster_free(m->cluster);
    omq_deque_free_all(&m->starts);
    omq_deque_free_all(&m->removals);
}
