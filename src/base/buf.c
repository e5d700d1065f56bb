#include "base/buf.h"

#include <endian.h>
#include <stdio.h>

/* Makes room for n more bytes, and returns where they go. */
static uint8_t *reserve(struct omq_buf *b, size_t n) {
    OMQ_ASSERT(n < SIZE_MAX / 4 - b->len);
    if (!b->data || n > b->cap - b->len) {
        size_t cap = OMQ_MAX(b->len + n, b->cap ? 2 * b->cap : 64);
        uint8_t *data = omq_realloc(NULL, cap, 1);
        if (b->data)
            memcpy(data, b->data, b->len);
        omq_wipe_free(b->data, b->cap);
        b->data = data;
        b->cap = cap;
    }
    return b->data + b->len;
}

uint8_t *omq_buf_extend(struct omq_buf *b, size_t n) {
    uint8_t *added = memset(reserve(b, n), 0, n);
    b->len += n;
    return added;
}

void omq_buf_put(struct omq_buf *b, const void *data, size_t len) {
    if (len == 0)
        return;
    memcpy(reserve(b, len), data, len);
    b->len += len;
}

static void number(struct omq_buf *b, uint64_t value, size_t width) {
    uint8_t *out = reserve(b, width);
    for (size_t i = width; i > 0; i--, value >>= 8)
        out[i - 1] = (uint8_t)value;
    OMQ_ASSERT(value == 0);
    b->len += width;
}

void omq_buf_u8(struct omq_buf *b, uint8_t value) {
    number(b, value, 1);
}

void omq_buf_u16(struct omq_buf *b, uint16_t value) {
    number(b, value, 2);
}

void omq_buf_u32(struct omq_buf *b, uint32_t value) {
    number(b, value, 4);
}

void omq_buf_u64(struct omq_buf *b, uint64_t value) {
    number(b, value, 8);
}

static void counted(struct omq_buf *b, struct omq_bytes bytes, size_t width) {
    number(b, bytes.len, width);
    omq_buf_put(b, bytes.data, bytes.len);
}

void omq_buf_bytes8(struct omq_buf *b, struct omq_bytes bytes) {
    counted(b, bytes, 1);
}

void omq_buf_bytes16(struct omq_buf *b, struct omq_bytes bytes) {
    counted(b, bytes, 2);
}

void omq_buf_bytes32(struct omq_buf *b, struct omq_bytes bytes) {
    counted(b, bytes, 4);
}

void omq_buf_printf(struct omq_buf *b, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = omq_vformat(format, args);
    va_end(args);
    size_t len = strlen(text);
    omq_buf_put(b, text, len);
    omq_wipe_free(text, len);
}

struct omq_bytes omq_buf_view(const struct omq_buf *b) {
    return OMQ_BYTES(b->data, b->len);
}

char *omq_buf_text(struct omq_buf *b) {
    *reserve(b, 1) = 0;
    return (char *)b->data;
}

void omq_buf_drop(struct omq_buf *b, size_t n) {
    OMQ_ASSERT(n <= b->len);
    b->len -= n;
    if (n > 0)
        memmove(b->data, b->data + n, b->len);
}

void omq_buf_free(struct omq_buf *b) {
    omq_wipe_free(b->data, b->cap);
    *b = (struct omq_buf){0};
}

void omq_store_u64(uint8_t bytes[static 8], uint64_t value) {
    value = htobe64(value);
    memcpy(bytes, &value, sizeof value);
}
