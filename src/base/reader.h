/* reader.h - bounds-checked, big-endian reads from a borrowed buffer.
 * Failure is sticky: after a short read every read gives zeros, so check once, before use. */
#pragma once

#include "base/mem.h"

struct omq_reader {
    const uint8_t *pos;
    size_t left;
    bool failed;
};

struct omq_reader omq_reader_of(struct omq_bytes bytes);

/* Consumes n bytes and returns a view that lives as long as the buffer; empty on failure. */
struct omq_bytes omq_reader_take(struct omq_reader *r, size_t n);
struct omq_bytes omq_reader_rest(struct omq_reader *r);
/* A length of one, two or four bytes, then that many bytes. */
struct omq_bytes omq_reader_bytes8(struct omq_reader *r);
struct omq_bytes omq_reader_bytes16(struct omq_reader *r);
struct omq_bytes omq_reader_bytes32(struct omq_reader *r);
void omq_reader_copy(struct omq_reader *r, void *out, size_t n);
uint8_t omq_reader_u8(struct omq_reader *r);
uint16_t omq_reader_u16(struct omq_reader *r);
uint32_t omq_reader_u32(struct omq_reader *r);
uint64_t omq_reader_u64(struct omq_reader *r);

/* True if every read succeeded and nothing is left. */
bool omq_reader_done(const struct omq_reader *r);

uint64_t omq_load_u64(const uint8_t bytes[static 8]);
