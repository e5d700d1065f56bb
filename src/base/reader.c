#include "base/reader.h"

#include <endian.h>

struct omq_reader omq_reader_of(struct omq_bytes bytes) {
    return (struct omq_reader){.pos = bytes.data, .left = bytes.len};
}

struct omq_bytes omq_reader_take(struct omq_reader *r, size_t n) {
    struct omq_bytes taken = {r->pos, 0};
    r->failed = r->failed || n > r->left;
    if (r->failed || n == 0)
        return taken;
    taken.len = n;
    r->pos += n;
    r->left -= n;
    return taken;
}

struct omq_bytes omq_reader_rest(struct omq_reader *r) {
    return omq_reader_take(r, r->left);
}

struct omq_bytes omq_reader_bytes8(struct omq_reader *r) {
    return omq_reader_take(r, omq_reader_u8(r));
}

struct omq_bytes omq_reader_bytes16(struct omq_reader *r) {
    return omq_reader_take(r, omq_reader_u16(r));
}

struct omq_bytes omq_reader_bytes32(struct omq_reader *r) {
    return omq_reader_take(r, omq_reader_u32(r));
}

void omq_reader_copy(struct omq_reader *r, void *out, size_t n) {
    struct omq_bytes taken = omq_reader_take(r, n);
    if (taken.len > 0)
        memcpy(out, taken.data, n);
    else if (n > 0)
        memset(out, 0, n);
}

static uint64_t number(struct omq_reader *r, size_t width) {
    struct omq_bytes taken = omq_reader_take(r, width);
    uint64_t value = 0;
    for (size_t i = 0; i < taken.len; i++)
        value = value << 8 | taken.data[i];
    return value;
}

uint8_t omq_reader_u8(struct omq_reader *r) {
    return (uint8_t)number(r, 1);
}

uint16_t omq_reader_u16(struct omq_reader *r) {
    return (uint16_t)number(r, 2);
}

uint32_t omq_reader_u32(struct omq_reader *r) {
    return (uint32_t)number(r, 4);
}

uint64_t omq_reader_u64(struct omq_reader *r) {
    return number(r, 8);
}

bool omq_reader_done(const struct omq_reader *r) {
    return !r->failed && r->left == 0;
}

uint64_t omq_load_u64(const uint8_t bytes[static 8]) {
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return be64toh(value);
}
