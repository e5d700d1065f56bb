#include "mixnet/matcher/store/nats/format.h"

#define FORMAT 1
#define STAMPED_BATCH 2

static enum omq_err check(const struct omq_reader *r, uint8_t version, uint8_t latest,
                          struct omq_diag *diag) {
    if (version > latest)
        return OMQ_FAIL(diag, OMQ_ERR_VERSION, "upgrade this matcher",
                        "the log in NATS was written by a newer onionmq");
    if (version > 0 && omq_reader_done(r))
        return OMQ_OK;
    return OMQ_FAIL(diag, OMQ_ERR_MALFORMED,
                    "set matcher.nats_name to a name that nothing else uses",
                    "NATS holds something that is not part of an onionmq log");
}

void omq_nats_batch_add(struct omq_buf *batch, const struct omq_stored_record *record) {
    if (batch->len == 0)
        omq_buf_u8(batch, FORMAT);
    omq_buf_u64(batch, record->position);
    omq_buf_u64(batch, record->time);
    omq_buf_put(batch, record->space, OMQ_ID_LEN);
    omq_buf_bytes32(batch, record->event);
}

void omq_nats_batch_stamp(struct omq_buf *out, struct omq_bytes batch, uint64_t unread) {
    omq_buf_u8(out, STAMPED_BATCH);
    omq_buf_u64(out, unread);
    omq_buf_put(out, batch.data + 1, batch.len - 1);
}

uint64_t omq_nats_batch_unread(struct omq_bytes batch) {
    struct omq_reader r = omq_reader_of(batch);
    return omq_reader_u8(&r) == STAMPED_BATCH ? omq_reader_u64(&r) : 0;
}

enum omq_err omq_nats_batch_read(struct omq_bytes batch, uint64_t *position,
                                 void (*each)(void *ctx, const struct omq_stored_record *record),
                                 void *ctx, struct omq_diag *diag) {
    struct omq_reader r = omq_reader_of(batch);
    uint8_t version = omq_reader_u8(&r);
    if (version == STAMPED_BATCH)
        omq_reader_u64(&r);
    while ((version == FORMAT || version == STAMPED_BATCH) && r.left > 0) {
        struct omq_stored_record record = {0};
        record.position = omq_reader_u64(&r);
        record.time = omq_reader_u64(&r);
        omq_reader_copy(&r, record.space, OMQ_ID_LEN);
        record.event = omq_reader_bytes32(&r);
        if (r.failed)
            break;
        *position = record.position = OMQ_MAX(record.position, *position + 1);
        if (each)
            each(ctx, &record);
    }
    return check(&r, version, STAMPED_BATCH, diag);
}

void omq_nats_mark_write(struct omq_buf *out, const struct omq_nats_mark *mark) {
    omq_buf_u8(out, FORMAT);
    omq_buf_u64(out, mark->log);
    omq_buf_u64(out, mark->trimmed);
    omq_buf_u64(out, mark->sequence);
    omq_buf_u64(out, mark->position);
}

enum omq_err omq_nats_mark_read(struct omq_nats_mark *out, struct omq_bytes bytes,
                                struct omq_diag *diag) {
    struct omq_reader r = omq_reader_of(bytes);
    uint8_t version = omq_reader_u8(&r);
    out->log = omq_reader_u64(&r);
    out->trimmed = omq_reader_u64(&r);
    out->sequence = omq_reader_u64(&r);
    out->position = omq_reader_u64(&r);
    r.failed |= out->log == 0 || out->sequence == 0;
    return check(&r, version, FORMAT, diag);
}
