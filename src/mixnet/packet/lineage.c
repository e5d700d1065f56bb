#include "mixnet/packet/lineage.h"

void omq_lineage_write(struct omq_buf *out, const struct omq_lineage *lineage) {
    omq_buf_u8(out, (uint8_t)lineage->count);
    for (size_t i = 0; i < lineage->count; i++) {
        omq_buf_u64(out, lineage->terms[i].id);
        omq_buf_u64(out, lineage->terms[i].start);
    }
}

void omq_lineage_read(struct omq_reader *r, struct omq_lineage *out) {
    size_t count = omq_reader_u8(r);
    r->failed |= count > OMQ_MAX_TERMS;
    for (out->count = 0; out->count < count && !r->failed; out->count++) {
        struct omq_term *term = &out->terms[out->count];
        term->id = omq_reader_u64(r);
        term->start = omq_reader_u64(r);
        r->failed |= out->count > 0 && (term->start == 0 || term->start < term[-1].start);
    }
}

size_t omq_lineage_find(const struct omq_lineage *lineage, uint64_t id) {
    size_t i = 0;
    while (i < lineage->count && lineage->terms[i].id != id)
        i++;
    return i;
}
