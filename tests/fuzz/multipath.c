#include "mixnet/multipath/multipath.h"
#include "base/reader.h"
#include "mixnet/packet/frame.h"
#include "tests/support/fuzz.h"

/* The input is a script. Each step is a byte, with a verb above a circuit, and then its operands.
 * Whatever comes, only open circuits are used, polling ends, and nothing stays queued for ever. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const uint8_t zeros[OMQ_MAX_PACKET];
    struct omq_reader r = omq_reader_of(OMQ_BYTES(data, size));
    struct omq_multipath *m = omq_multipath_new();
    struct omq_multipath_action action;
    bool open[OMQ_MAX_CIRCUITS] = {0};
    omq_time now = OMQ_HOUR;
    while (r.left > 0 && !r.failed) {
        uint8_t step = omq_reader_u8(&r), operand = omq_reader_u8(&r);
        size_t circuit = step % OMQ_MAX_CIRCUITS, verb = step / OMQ_MAX_CIRCUITS % 4;
        if (verb == 0) {
            now += operand * 20 * OMQ_MS;
        } else if (verb == 1) {
            omq_multipath_send(m, OMQ_FRAME_REQUEST, OMQ_BYTES(zeros, (size_t)operand * 128));
        } else if (!open[circuit]) {
            omq_multipath_open(m, circuit, operand * 30 * OMQ_MS, now);
            open[circuit] = true;
        } else if (verb == 2 ||
                   !omq_multipath_receive(m, circuit, operand, omq_reader_bytes8(&r), now)) {
            omq_multipath_close(m, circuit, now);
            open[circuit] = false;
        }
        while (omq_multipath_poll(m, &action, now)) {
            OMQ_ASSERT(open[action.circuit]);
            open[action.circuit] = !action.close;
        }
        OMQ_ASSERT(omq_multipath_deadline(m, now) > now);
    }
    for (size_t i = 0; i < 2; i++) {
        now += OMQ_MULTIPATH_TIMEOUT;
        while (omq_multipath_poll(m, &action, now))
            OMQ_ASSERT(action.close);
    }
    OMQ_ASSERT(omq_multipath_circuits(m) == 0 && omq_multipath_queued(m) == 0);
    omq_multipath_free(m);
    return 0;
}
