#include "tree/auth/auth_cell.h"

#include "tree/frame.h"

void omq_auth_cell_write(struct omq_buf *out, const struct omq_auth_cell *cell, size_t size) {
    OMQ_ASSERT(OMQ_AUTH_CELL_HEADER + cell->fragment.len <= size);
    out->len = 0;
    omq_buf_u8(out, OMQ_AUTH_VERSION);
    omq_buf_u32(out, cell->statement.demanded);
    omq_buf_u32(out, cell->statement.generation);
    omq_buf_put(out, cell->statement.proof, sizeof cell->statement.proof);
    omq_buf_u8(out, cell->kind);
    omq_buf_u32(out, (uint32_t)cell->total);
    omq_buf_u32(out, (uint32_t)cell->offset);
    omq_buf_bytes16(out, cell->fragment);
    omq_buf_extend(out, size - out->len);
}

static size_t longest(uint8_t kind) {
    if (kind == OMQ_AUTH_OTHER)
        return 0;
    return kind == OMQ_AUTH_ASK ? OMQ_AUTH_MAX_ASK : omq_tree_max_sealed();
}

enum omq_err omq_auth_cell_parse(struct omq_auth_cell *out, struct omq_bytes bytes) {
    struct omq_reader r = omq_reader_of(bytes);
    uint8_t version = omq_reader_u8(&r);
    if (version > OMQ_AUTH_VERSION)
        return OMQ_ERR_VERSION;
    out->statement.demanded = omq_reader_u32(&r);
    out->statement.generation = omq_reader_u32(&r);
    omq_reader_copy(&r, out->statement.proof, sizeof out->statement.proof);
    out->kind = omq_reader_u8(&r);
    out->total = omq_reader_u32(&r);
    out->offset = omq_reader_u32(&r);
    out->fragment = omq_reader_bytes16(&r);
    if (r.failed || version == 0 || out->statement.demanded == 0 || out->kind > OMQ_AUTH_ANSWER ||
        out->offset > out->total || out->fragment.len > out->total - out->offset)
        return OMQ_ERR_MALFORMED;
    return out->total > longest(out->kind) ? OMQ_ERR_LIMIT : OMQ_OK;
}
