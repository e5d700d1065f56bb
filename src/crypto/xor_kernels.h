/* xor_kernels.h - the inner loops of xor_scan.c, once for each set of vector instructions.
 * They work on strips of OMQ_STRIP bytes, which stay in registers. No pointer need be aligned. */
#pragma once

#include "base/mem.h"

#define OMQ_STRIP ((size_t)128)

/* Tables of 2^bits strips each, one after another. Table t is indexed by the bits of a word from
 * shifts[t] up. */
struct omq_xor_tables {
    const uint8_t *strips;
    const uint8_t *shifts;
    size_t count;
    unsigned bits;
};

struct omq_xor_kernels {
    const char *name;
    /* XORs some rows, of whole strips, into a sum. */
    void (*add)(uint8_t *sum, const uint8_t *const *rows, size_t count, size_t len);
    /* Makes strip i of a table the XOR of the rows' strips at `offset` that the bits of i select.
     * A NULL row is zeros. */
    void (*fill)(uint8_t *table, const uint8_t *const *rows, unsigned bits, size_t offset);
    /* XORs into strip i of `sums` the strip of each table that word i selects. */
    void (*look_up)(uint8_t *sums, const uint64_t *words, size_t count,
                    const struct omq_xor_tables *tables);
};

/* Those that this processor can run, from the fastest; NULL past the last. */
const struct omq_xor_kernels *omq_xor_kernels_at(size_t index);
/* Asks the cache for the strip at `offset` of each row that is not NULL. */
void omq_xor_prefetch(const uint8_t *const *rows, size_t count, size_t offset);
