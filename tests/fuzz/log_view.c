/* A damaged file and a hostile matcher. The input is length:u16 | what a gateway saved, and then a
 * run of log:u8 | head:u8 | term:u8 | length:u8 | lineage, each of which reaches it as a reply. */
#include "mixnet/client/log_view.h"

#include "lab/sim/seeded.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size));
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    struct omq_log_view view, again;
    struct omq_buf saved = {0};
    omq_log_view_load(&view, omq_reader_bytes16(&r), (struct omq_cursor){0});
    while (r.left > 0 && !r.failed) {
        struct omq_cursor cursor = {view.alias, view.known.head};
        struct omq_reply reply = {.log = 1 + (uint64_t)omq_reader_u8(&r)};
        reply.head = omq_reader_u8(&r);
        reply.term = omq_reader_u8(&r);
        reply.data = omq_reader_bytes8(&r);
        if (!omq_log_view_admit(&view, &reply) && !omq_log_view_learn(&view, &reply, cursor, rng))
            continue;
        OMQ_ASSERT(omq_log_view_admit(&view, &reply));
        /* No position that the broker has seen is used again under the same id. */
        OMQ_ASSERT(view.alias != cursor.log || view.known.head >= cursor.position);
        saved.len = 0;
        omq_log_view_save(&saved, &view);
        omq_log_view_load(&again, omq_buf_view(&saved), (struct omq_cursor){0});
        OMQ_ASSERT(saved.len <= OMQ_KIB && again.alias == view.alias);
    }
    omq_buf_free(&saved);
    return 0;
}
