/* mem.h - allocation that aborts rather than fails, and borrowed byte ranges. It also brings in
 * the standard headers that their users need, such as those of `free` and `memcpy`. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/err.h"

#define OMQ_COUNT(array) (sizeof(array) / sizeof *(array))
#define OMQ_MIN(a, b) ((a) < (b) ? (a) : (b))
#define OMQ_MAX(a, b) ((a) > (b) ? (a) : (b))
#define OMQ_KIB ((size_t)1024)
#define OMQ_MIB (1024 * OMQ_KIB)
#define OMQ_NONNULL __attribute__((returns_nonnull))

/* A view of bytes that someone else owns. */
struct omq_bytes {
    const uint8_t *data;
    size_t len;
};
#define OMQ_BYTES(pointer, length) ((struct omq_bytes){(const uint8_t *)(pointer), (length)})

/* The bytes of a C string, without its terminator. */
struct omq_bytes omq_bytes_of(const char *text);
/* Not constant-time: compare secrets with omq_secret_equal. */
bool omq_bytes_equal(struct omq_bytes a, struct omq_bytes b);
bool omq_bytes_start(struct omq_bytes bytes, struct omq_bytes start);
/* Ascending order, for qsort and bsearch. */
int omq_compare_u64(const void *a, const void *b);

/* Every size is bounded before it gets here, so running out of memory is fatal. Release the
 * results with free(). omq_alloc zeroes; omq_dup adds a terminating zero. */
void *omq_alloc(size_t count, size_t size) OMQ_NONNULL;
void *omq_realloc(void *old, size_t count, size_t size) OMQ_NONNULL;
void *omq_dup(const void *data, size_t len) OMQ_NONNULL;
char *omq_strdup(const char *text) OMQ_NONNULL;
char *omq_format(const char *format, ...) OMQ_PRINTF(1, 2) OMQ_NONNULL;
char *omq_vformat(const char *format, va_list args) OMQ_PRINTF(1, 0) OMQ_NONNULL;

/* Zeroes memory in a way that the compiler keeps. Both accept NULL. */
void omq_wipe(void *data, size_t len);
void omq_wipe_free(void *data, size_t len);
