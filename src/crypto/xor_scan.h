/* xor_scan.h - the server's work in private information retrieval: for each bit vector, the XOR
 * of the rows that it selects. Safe on any thread. */
#pragma once

#include "crypto/xor_kernels.h"

#define OMQ_SCAN_ALIGN OMQ_STRIP

struct omq_xor_scan {
    const uint8_t *const *rows; /* NULL stands for a row of zeros */
    size_t row_count;           /* a multiple of 64 */
    size_t row_len;             /* a multiple of OMQ_SCAN_ALIGN; no pointer need be aligned */
    /* Row r is bit r % 8, from the lowest, of byte r / 8. Each result is XORed into its sum. */
    const uint8_t *const *vectors;
    uint8_t *const *sums;
    size_t count;
};

/* A vector costs less in a large batch, and NULL rows cost nothing. */
void omq_xor_scan(const struct omq_xor_scan *scan);
/* The same, with other kernels than the fastest. */
void omq_xor_scan_with(const struct omq_xor_scan *scan, const struct omq_xor_kernels *kernels);
/* `len` is a multiple of OMQ_SCAN_ALIGN. */
void omq_xor(uint8_t *sum, const uint8_t *row, size_t len);
