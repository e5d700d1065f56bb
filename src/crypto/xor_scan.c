#include "crypto/xor_scan.h"

void omq_xor(uint8_t *sum, const uint8_t *row, size_t len) {
    for (size_t at = 0; at < len; at += sizeof(uint64_t)) {
        uint64_t a, b;
        memcpy(&a, sum + at, sizeof a);
        memcpy(&b, row + at, sizeof b);
        a ^= b;
        memcpy(sum + at, &a, sizeof a);
    }
}

void omq_xor_scan(const struct omq_xor_scan *s) {
    for (size_t r = 0; r < s->row_count; r++)
        for (size_t v = 0; s->rows[r] && v < s->count; v++)
            if (s->vectors[v][r / 8] >> r % 8 & 1)
                omq_xor(s->sums[v], s->rows[r], s->row_len);
}
