#include "crypto/xor_scan.h"
#include "tests/support/unit.h"

static struct omq_rng rng;

/* Ends where its allocation does, and starts at any alignment. */
static uint8_t *random_bytes(size_t len, struct omq_buf *owner) {
    size_t skew = omq_rng_below(rng, 64);
    uint8_t *bytes = omq_alloc(1, skew + len);
    omq_buf_put(owner, &bytes, sizeof bytes);
    omq_rng_fill(rng, bytes + skew, len);
    return bytes + skew;
}

static void scan_plainly(uint8_t *sum, const struct omq_xor_scan *s, size_t v) {
    uint64_t *words = omq_dup(s->sums[v], s->row_len);
    for (size_t r = 0; r < s->row_count; r++) {
        if (!s->rows[r] || !(s->vectors[v][r / 8] >> r % 8 & 1))
            continue;
        for (size_t i = 0; i < s->row_len / sizeof *words; i++) {
            uint64_t word;
            memcpy(&word, s->rows[r] + i * sizeof word, sizeof word);
            words[i] ^= word;
        }
    }
    memcpy(sum, words, s->row_len);
    free(words);
}

/* Rows from `from` to `to` are there with a chance of `percent`. */
struct shape {
    size_t vectors, rows, strips, from, to, percent;
};

static void check(struct shape shape) {
    struct omq_buf owner = {0};
    size_t len = shape.strips * OMQ_SCAN_ALIGN;
    const uint8_t **rows = omq_alloc(shape.rows, sizeof *rows);
    const uint8_t **vectors = omq_alloc(shape.vectors, sizeof *vectors);
    uint8_t **sums = omq_alloc(shape.vectors, sizeof *sums);
    uint8_t *before = omq_alloc(shape.vectors, len), *wanted = omq_alloc(shape.vectors, len);
    struct omq_xor_scan scan = {rows, shape.rows, len, vectors, sums, shape.vectors};
    for (size_t r = shape.from; r < shape.to; r++)
        rows[r] = omq_rng_below(rng, 100) < shape.percent ? random_bytes(len, &owner) : NULL;
    for (size_t v = 0; v < shape.vectors; v++) {
        uint8_t *vector = random_bytes(shape.rows / 8, &owner);
        vectors[v] = v % 16 == 5 ? memset(vector, v % 32 == 5 ? 0xff : 0, shape.rows / 8) : vector;
        sums[v] = random_bytes(len, &owner);
        memcpy(before + v * len, sums[v], len);
        scan_plainly(wanted + v * len, &scan, v);
    }
    assert_non_null(omq_xor_kernels_at(0));
    for (size_t k = 0; omq_xor_kernels_at(k); k++) {
        omq_xor_scan_with(&scan, omq_xor_kernels_at(k));
        for (size_t v = 0; v < shape.vectors; v++) {
            if (memcmp(sums[v], wanted + v * len, len) != 0)
                fail_msg("%s: sum %zu of %zu", omq_xor_kernels_at(k)->name, v, shape.vectors);
            memcpy(sums[v], before + v * len, len);
        }
    }
    for (size_t i = 0; i < owner.len / sizeof(void *); i++)
        free(((void **)owner.data)[i]);
    omq_buf_free(&owner);
    free(rows), free(vectors), free(sums), free(before), free(wanted);
}

static void every_kernel_agrees_with_a_plain_loop(void **state) {
    (void)state;
    for (int trial = 0; trial < 150; trial++) {
        struct shape s = {.vectors = omq_rng_below(rng, (size_t)2 << trial % 10)};
        s.rows = 64 * (1 + omq_rng_below(rng, 5));
        s.strips = 1 + omq_rng_below(rng, 3);
        s.from = omq_rng_below(rng, s.rows / 2);
        s.to = s.rows - omq_rng_below(rng, s.rows / 2);
        s.percent = trial % 3 ? omq_rng_below(rng, 101) : 100;
        check(s);
    }
}

static void large_batches_and_whole_tables_agree_too(void **state) {
    (void)state;
    check((struct shape){3, 4096, 15, 0, 4096, 100});
    check((struct shape){130, 4096, 1, 0, 4096, 100});
    check((struct shape){50, 4096, 15, 4000, 4010, 100});
    check((struct shape){50, 4096, 15, 0, 0, 0});
    check((struct shape){4096, 128, 2, 3, 121, 100});
    check((struct shape){8195, 64, 1, 0, 64, 60});
}

static void xor_adds_one_row(void **state) {
    uint8_t before[2 * OMQ_SCAN_ALIGN + 2], sum[sizeof before], row[sizeof before];
    (void)state;
    omq_rng_fill(rng, before, sizeof before);
    omq_rng_fill(rng, row, sizeof row);
    memcpy(sum, before, sizeof sum);
    omq_xor(sum + 1, row + 1, sizeof sum - 2);
    for (size_t i = 0; i < sizeof sum; i++)
        assert_int_equal(sum[i] ^ before[i], i == 0 || i == sizeof sum - 1 ? 0 : row[i]);
}

int main(void) {
    static struct omq_seeded seeded;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_agrees_with_a_plain_loop),
        cmocka_unit_test(large_batches_and_whole_tables_agree_too),
        cmocka_unit_test(xor_adds_one_row),
    };
    rng = omq_seeded_rng(&seeded, 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
