#include "mixnet/matcher/store/nats/format.h"
#include "tests/support/fuzz.h"

static void copy(void *batch, const struct omq_stored_record *record) {
    omq_nats_batch_add(batch, record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_buf batch = {0}, written = {0};
    struct omq_nats_mark mark;
    uint64_t position = 0;
    if (omq_nats_batch_read(OMQ_BYTES(data, size), &position, copy, &batch, NULL) == OMQ_OK &&
        batch.len > 0) {
        omq_nats_batch_stamp(&written, omq_buf_view(&batch),
                             omq_nats_batch_unread(OMQ_BYTES(data, size)));
        OMQ_ASSERT(size == (data[0] == 1 ? batch.len : written.len));
        written.len = 0;
    }
    if (omq_nats_mark_read(&mark, OMQ_BYTES(data, size), NULL) == OMQ_OK) {
        omq_nats_mark_write(&written, &mark);
        OMQ_ASSERT(omq_bytes_equal(omq_buf_view(&written), OMQ_BYTES(data, size)));
    }
    omq_buf_free(&batch);
    omq_buf_free(&written);
    return 0;
}
