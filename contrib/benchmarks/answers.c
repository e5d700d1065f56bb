/* A mix's share of the answers to a round's queries: vectors, scan and mask, in CPU time. */
#include "contrib/benchmarks/driver.h"

#include "lab/sim/seeded.h"
#include "mixnet/pages/read.h"

#define VECTORS_LEN (OMQ_UNIT_READS * OMQ_VECTOR_LEN)
#define ANSWER_LEN (OMQ_UNIT_READS * OMQ_PAGE_LEN)

struct run {
    const uint8_t *rows[OMQ_TABLE_ROWS];
    size_t queries;
    struct omq_read_key *keys;
    uint8_t *vectors, *answers;
    const uint8_t **vector_of; /* for each read */
    uint8_t **sum_of;
};

/* It has the product's vector instructions, and takes no branch on a bit. */
static void scan_plainly(const struct omq_xor_scan *s) {
    const struct omq_xor_kernels *kernels = omq_xor_kernels_at(0);
    for (size_t v = 0; v < s->count; v++) {
        for (size_t first = 0; first < s->row_count; first += 64) {
            uint64_t word = __builtin_bswap64(omq_load_u64(s->vectors[v] + first / 8));
            for (; word; word &= word - 1) {
                const uint8_t *const *row = s->rows + first + __builtin_ctzll(word);
                if (*row)
                    kernels->add(s->sums[v], row, 1, s->row_len);
            }
        }
    }
}

struct method {
    const char *name;
    void (*scan)(const struct omq_xor_scan *scan);
    size_t batch; /* queries */
    double seconds;
};

static void answer_all(const struct run *run, struct method *method, omq_time round) {
    const struct omq_suite *suite = &omq_suite_standard;
    const struct omq_read_unit unit = {round};
    const struct omq_read_state state = {0};
    double start = bench_seconds(CLOCK_THREAD_CPUTIME_ID);
    memset(run->vectors, 0, run->queries * VECTORS_LEN);
    memset(run->answers, 0, run->queries * ANSWER_LEN);
    for (size_t q = 0; q < run->queries; q++) {
        omq_read_xor_vectors(run->vectors + q * VECTORS_LEN, suite, &run->keys[q], unit);
        omq_read_xor_mask(run->answers + q * ANSWER_LEN, suite, &run->keys[q], unit, &state);
    }
    size_t reads = method->batch * OMQ_UNIT_READS;
    for (size_t at = 0; at < run->queries * OMQ_UNIT_READS; at += reads)
        method->scan(&(struct omq_xor_scan){run->rows, OMQ_TABLE_ROWS, OMQ_PAGE_LEN,
                                            run->vector_of + at, run->sum_of + at, reads});
    method->seconds += bench_seconds(CLOCK_THREAD_CPUTIME_ID) - start;
}

static void set_up(struct run *run, size_t pages) {
    struct omq_seeded seeded;
    struct omq_rng rng = omq_seeded_rng(&seeded, 1);
    size_t reads = run->queries * OMQ_UNIT_READS;
    for (size_t r = 0; r < pages; r++) {
        uint8_t *page = omq_alloc(1, OMQ_PAGE_LEN);
        omq_rng_fill(rng, page, OMQ_PAGE_LEN);
        run->rows[r] = page;
    }
    run->keys = omq_alloc(run->queries, sizeof *run->keys);
    omq_rng_fill(rng, run->keys, run->queries * sizeof *run->keys);
    run->vectors = omq_alloc(run->queries, VECTORS_LEN);
    run->answers = omq_alloc(run->queries, ANSWER_LEN);
    omq_wipe(run->answers, run->queries * ANSWER_LEN); /* so that no method pays for page faults */
    run->vector_of = omq_alloc(reads, sizeof *run->vector_of);
    run->sum_of = omq_alloc(reads, sizeof *run->sum_of);
    for (size_t i = 0; i < reads; i++) {
        run->vector_of[i] = run->vectors + i * OMQ_VECTOR_LEN;
        run->sum_of[i] = run->answers + i * OMQ_PAGE_LEN;
    }
}

static enum omq_err run_answers(const struct omq_cli_args *args, struct omq_diag *diag) {
    static struct run run;
    size_t pages = bench_count(args, 1), rounds = bench_count(args, 2);
    if (pages > OMQ_TABLE_ROWS)
        return OMQ_FAIL(diag, OMQ_ERR_USAGE, "", "a table has %zu rows", OMQ_TABLE_ROWS);
    run.queries = bench_count(args, 0);
    set_up(&run, pages);
    struct method methods[] = {{"batched", omq_xor_scan, run.queries},
                               {"singly", omq_xor_scan, 1},
                               {"plain", scan_plainly, 1}};
    for (omq_time round = 0; round < rounds; round++) {
        uint8_t hashes[OMQ_COUNT(methods)][OMQ_HASH_LEN];
        for (size_t m = 0; m < OMQ_COUNT(methods); m++) {
            answer_all(&run, &methods[m], round);
            omq_sha256(hashes[m], OMQ_BYTES(run.answers, run.queries * ANSWER_LEN));
            OMQ_ASSERT(memcmp(hashes[m], hashes[0], OMQ_HASH_LEN) == 0);
        }
    }
    for (size_t m = 0; m < OMQ_COUNT(methods); m++)
        bench_print(methods[m].name, (double)(rounds * run.queries) / methods[m].seconds);
    return OMQ_OK;
}

const struct omq_cli_command bench_answers = {
    "answers", "QUERIES PAGES ROUNDS", 3, 3, "time a mix's answers to reads", .run = run_answers,
};
