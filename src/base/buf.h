/* buf.h - a growing buffer with big-endian writes. A zeroed struct is an empty buffer. */
#pragma once

#include "base/mem.h"

struct omq_buf {
    uint8_t *data;
    size_t len;
    size_t cap;
};

/* Appends n zero bytes and returns them. The pointer lasts until the next write. */
uint8_t *omq_buf_extend(struct omq_buf *b, size_t n) OMQ_NONNULL;
void omq_buf_put(struct omq_buf *b, const void *data, size_t len);
void omq_buf_u8(struct omq_buf *b, uint8_t value);
void omq_buf_u16(struct omq_buf *b, uint16_t value);
void omq_buf_u32(struct omq_buf *b, uint32_t value);
void omq_buf_u64(struct omq_buf *b, uint64_t value);
/* A length of one, two or four bytes, then the bytes. The caller has checked that it fits. */
void omq_buf_bytes8(struct omq_buf *b, struct omq_bytes bytes);
void omq_buf_bytes16(struct omq_buf *b, struct omq_bytes bytes);
void omq_buf_bytes32(struct omq_buf *b, struct omq_bytes bytes);
void omq_buf_printf(struct omq_buf *b, const char *format, ...) OMQ_PRINTF(2, 3);

struct omq_bytes omq_buf_view(const struct omq_buf *b);
/* The contents as a C string; the terminator is not counted in `len`. */
char *omq_buf_text(struct omq_buf *b) OMQ_NONNULL;
/* Removes the first n bytes, moving the rest: call it once per batch, not once per item. */
void omq_buf_drop(struct omq_buf *b, size_t n);
/* Wipes and releases the memory, leaving an empty buffer. Growing wipes the old copy too. */
void omq_buf_free(struct omq_buf *b);

void omq_store_u64(uint8_t bytes[static 8], uint64_t value);
