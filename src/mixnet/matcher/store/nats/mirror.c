#include "mixnet/matcher/store/nats/mirror.h"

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

static enum omq_err gone_back(enum omq_err err, struct omq_diag *diag) {
    return OMQ_FAIL(diag, err, "start this matcher again; gateways will report a gap",
                    "the log in NATS has lost messages that this matcher had read");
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
    m->has_read = true;
    omq_sha256(m->last_hash, batch);
    note(&m->starts, m->sequence++, before);
    m->emit(m->ctx, false, before, batch);
    return OMQ_OK;
}

static void measure(void *ctx, const struct omq_stored_record *record) {
    *(size_t *)ctx = record->event.len;
}

static enum omq_err take_retained(void *ctx, uint64_t sequence, struct omq_bytes value,
                                  struct omq_diag *diag) {
    struct omq_mirror *m = ctx;
    uint64_t position = 0;
    size_t len = 0;
    enum omq_err err = omq_nats_batch_read(value, &position, measure, &len, diag);
    m->retained_through = OMQ_MAX(m->retained_through, position);
    if (!err && len == 0)
        note(&m->removals, sequence, position);
    else if (!err)
        m->emit(m->ctx, true, 0, value);
    return err;
}

static enum omq_err note_highest(void *ctx, uint64_t sequence, struct omq_bytes value,
                                 struct omq_diag *diag) {
    uint64_t *highest = ctx, position = 0;
    enum omq_err err = omq_nats_batch_read(value, &position, NULL, NULL, diag);
    (void)sequence;
    *highest = OMQ_MAX(*highest, position);
    return err;
}

/* The bucket may have outlived a stream. A new log starts after its values, so that later writes
 * outrank them. */
static enum omq_err find_mark(struct omq_mirror *m, struct omq_diag *diag) {
    struct omq_nats_mark fresh = {.log = 1 + omq_rng_below(omq_rng_system(), INT64_MAX)};
    uint64_t first;
    enum omq_err err = omq_cluster_mark(m->cluster, &m->mark, diag);
    if (err != OMQ_ERR_NOT_FOUND)
        return err;
    err = omq_cluster_scan_retained(m->cluster, note_highest, &fresh.position, diag);
    fresh.trimmed = fresh.position;
    if (!err)
        err = omq_cluster_extent(m->cluster, &first, &fresh.sequence, diag);
    if (!err)
        err = omq_cluster_set_mark(m->cluster, &fresh, diag);
    return err ? err : omq_cluster_mark(m->cluster, &m->mark, diag);
}

enum omq_err omq_mirror_append(struct omq_mirror *m, struct omq_bytes batch,
                               struct omq_diag *diag) {
    struct omq_buf stamped = {0};
    omq_nats_batch_stamp(&stamped, batch, m->sequence);
    enum omq_err err = omq_cluster_append(m->cluster, omq_buf_view(&stamped), m->sequence, diag);
    omq_buf_free(&stamped);
    return err == OMQ_ERR_EXPIRED ? gone_back(err, diag) : err;
}

/* Likewise if the stream has lost its end, and the bucket has not. */
static enum omq_err skip_past_retained(struct omq_mirror *m, struct omq_diag *diag) {
    struct omq_buf batch = {0};
    if (m->retained_through <= m->position)
        return OMQ_OK;
    omq_nats_batch_add(&batch,
                       &(struct omq_stored_record){m->retained_through, 0, OMQ_TERMS_SPACE});
    enum omq_err err = omq_mirror_append(m, omq_buf_view(&batch), diag);
    omq_buf_free(&batch);
    return err;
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
    if (!err)
        err = omq_cluster_scan_log(m->cluster, m->sequence, take_batch, m, diag);
    return err ? err : skip_past_retained(m, diag);
}

/* One that is missing has been trimmed. */
static enum omq_err compare_last(struct omq_mirror *m, struct omq_diag *diag) {
    struct omq_buf stored = {0};
    uint8_t hash[OMQ_HASH_LEN];
    enum omq_err err = omq_cluster_get(m->cluster, m->sequence - 1, &stored, diag);
    omq_sha256(hash, omq_buf_view(&stored));
    omq_buf_free(&stored);
    if (!err && memcmp(hash, m->last_hash, sizeof hash) != 0)
        return gone_back(OMQ_ERR_EXPIRED, diag);
    m->unchecked = err && err != OMQ_ERR_NOT_FOUND;
    return m->unchecked ? err : OMQ_OK;
}

enum omq_err omq_mirror_read(struct omq_mirror *m, struct omq_diag *diag) {
    struct omq_buf batch = {0};
    enum omq_err err = omq_cluster_get(m->cluster, m->sequence, &batch, diag);
    if (!err && m->unchecked)
        err = compare_last(m, diag);
    if (!err)
        err = take_batch(m, m->sequence, omq_buf_view(&batch), diag);
    omq_buf_free(&batch);
    return err;
}

/* A stream that is merely shorter may have a new leader that is catching up. */
enum omq_err omq_mirror_check(struct omq_mirror *m, struct omq_diag *diag) {
    uint64_t first, end;
    enum omq_err err = omq_cluster_extent(m->cluster, &first, &end, diag);
    m->unchecked = m->has_read;
    if (err || first > m->sequence)
        return err ? err : overtaken(diag);
    return end < m->sequence ? gone_back(OMQ_ERR_IO, diag) : OMQ_OK;
}

/* The last message that starts before a record, or NULL. */
static const struct place *start_of(const struct omq_mirror *m, uint64_t position) {
    size_t low = 0, high = m->starts.len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (((const struct place *)omq_deque_at(&m->starts, middle))->position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low > 0 ? omq_deque_at(&m->starts, low - 1) : NULL;
}

/* Only the mark shows that a missing message was trimmed: a new leader may just be catching up. */
enum omq_err omq_mirror_reread(struct omq_mirror *m, uint64_t *position, struct omq_buf *batch,
                               struct omq_diag *diag) {
    const struct place *start = start_of(m, *position);
    struct omq_nats_mark mark;
    enum omq_err err =
        start ? omq_cluster_get(m->cluster, start->sequence, batch, diag) : OMQ_ERR_NOT_FOUND;
    if (!err)
        *position = start->position;
    if (err != OMQ_ERR_NOT_FOUND)
        return err;
    err = omq_cluster_mark(m->cluster, &mark, diag);
    if (err && err != OMQ_ERR_NOT_FOUND)
        return err;
    if (err || mark.log != m->mark.log || mark.trimmed < *position)
        return gone_back(OMQ_ERR_IO, diag);
    *position = mark.trimmed;
    return OMQ_ERR_NOT_FOUND;
}

enum omq_err omq_mirror_retain(struct omq_mirror *m, const uint8_t slot[static OMQ_ID_LEN],
                               const struct omq_stored_record *record, struct omq_diag *diag) {
    struct omq_buf value = {0};
    uint64_t sequence;
    omq_nats_batch_add(&value, record);
    enum omq_err err =
        omq_cluster_retain(m->cluster, record->space, slot, omq_buf_view(&value), &sequence, diag);
    if (!err && sequence && record->event.len == 0)
        note(&m->removals, sequence, record->position);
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
