/* xor_scan.c - the method of the four Russians.
 *
 * A group of k rows has a table of all its 2^k sums, so that a vector takes one XOR for the group
 * and not k / 2. The rows are cut into strips, to keep the tables and the batch's sums in the
 * cache. A block is the 64 rows of one word of a vector. Each has the k that is cheapest for the
 * size of the batch and the rows that are there, or has no tables at all. */
#include "crypto/xor_scan.h"

#define BLOCK_ROWS 64U
#define MIN_BITS 2U
#define MAX_BITS 8U
#define MAX_BATCH ((size_t)4096)
/* These were measured with AVX2 and a second-level cache of 512 KiB. Costs are in lookups. */
#define TABLES_SIZE (128 * OMQ_KIB)
#define VECTORS_PER_BLOCK 32
#define FILL_COST 4 /* for a strip of a table */
#define ROW_COST 4  /* for fetching a row by strips, and not straight through */

struct block {
    size_t first;     /* row */
    uint64_t present; /* a bit for each row that is not NULL */
    unsigned bits;    /* k, or 0 */
};

static uint64_t word_of(const uint8_t *vector, const struct block *block) {
    uint64_t word;
    memcpy(&word, vector + block->first / 8, sizeof word);
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    word = __builtin_bswap64(word);
#endif
    return word & block->present;
}

/* Takes the next group from a set of rows that is not empty, and returns its first row. The last
 * group may reach past the block. */
static unsigned take_group(uint64_t *rows, unsigned bits) {
    unsigned first = (unsigned)__builtin_ctzll(*rows);
    *rows &= ~((((uint64_t)1 << bits) - 1) << first);
    return first;
}

static unsigned cheapest_bits(uint64_t present, size_t vectors) {
    size_t rows = (size_t)__builtin_popcountll(present), least = rows * vectors / 2;
    unsigned best = 0;
    for (unsigned bits = MIN_BITS; bits <= MAX_BITS; bits++) {
        size_t cost = rows * ROW_COST;
        for (uint64_t left = present; left; take_group(&left, bits))
            cost += ((size_t)FILL_COST << bits) + vectors;
        if (cost < least) {
            least = cost;
            best = bits;
        }
    }
    return best;
}

static void scan_directly(const struct omq_xor_scan *s, const struct omq_xor_kernels *kernels,
                          const struct block *block) {
    const uint8_t *rows[BLOCK_ROWS];
    for (size_t v = 0; v < s->count; v++) {
        size_t count = 0;
        for (uint64_t word = word_of(s->vectors[v], block); word; word &= word - 1)
            rows[count++] = s->rows[block->first + (size_t)__builtin_ctzll(word)];
        if (count > 0)
            kernels->add(s->sums[v], rows, count, s->row_len);
    }
}

/* What one scan with tables works in. */
struct scratch {
    uint8_t *tables;
    uint8_t *sums;   /* one strip of each */
    uint64_t *words; /* for each block, its word of each vector */
};

static void scan_strip(const struct omq_xor_scan *s, const struct omq_xor_kernels *kernels,
                       const struct block *block, size_t offset, struct scratch scratch) {
    const uint8_t *const *rows = s->rows + block->first;
    const size_t size = OMQ_STRIP << block->bits;
    for (uint64_t left = block->present; left;) {
        uint8_t shifts[BLOCK_ROWS / MIN_BITS];
        struct omq_xor_tables tables = {scratch.tables, shifts, 0, block->bits};
        for (; left && (tables.count + 1) * size <= TABLES_SIZE; tables.count++) {
            unsigned first = take_group(&left, block->bits);
            shifts[tables.count] = (uint8_t)first;
            kernels->fill(scratch.tables + tables.count * size, rows + first,
                          OMQ_MIN(block->bits, BLOCK_ROWS - first), offset);
        }
        kernels->look_up(scratch.sums, scratch.words, s->count, &tables);
    }
}

static void scan_with_tables(const struct omq_xor_scan *s, const struct omq_xor_kernels *kernels,
                             const struct block *blocks, size_t count) {
    size_t tables_size = 0, sums_size = s->count * OMQ_STRIP;
    for (size_t b = 0; b < count; b++)
        tables_size =
            OMQ_MAX(tables_size, (BLOCK_ROWS / blocks[b].bits + 1) * OMQ_STRIP << blocks[b].bits);
    tables_size = OMQ_MIN(tables_size, TABLES_SIZE);
    size_t size = OMQ_STRIP + tables_size + sums_size + count * s->count * sizeof(uint64_t);
    uint8_t *memory = omq_realloc(NULL, size, 1);
    uint8_t *tables = memory + -(uintptr_t)memory % OMQ_STRIP, *sums = tables + tables_size;
    uint64_t *words = (uint64_t *)(sums + sums_size);

    for (size_t b = 0; b < count; b++)
        for (size_t v = 0; v < s->count; v++)
            words[b * s->count + v] = word_of(s->vectors[v], &blocks[b]);
    for (size_t offset = 0; offset < s->row_len; offset += OMQ_STRIP) {
        memset(sums, 0, sums_size);
        for (size_t b = 0; b < count; b++) {
            if (b + 1 < count)
                omq_xor_prefetch(s->rows + blocks[b + 1].first, BLOCK_ROWS, offset);
            scan_strip(s, kernels, &blocks[b], offset,
                       (struct scratch){tables, sums, words + b * s->count});
        }
        for (size_t v = 0; v < s->count; v++)
            kernels->add(s->sums[v] + offset, &(const uint8_t *){sums + v * OMQ_STRIP}, 1,
                         OMQ_STRIP);
    }
    omq_wipe_free(memory, size);
}

static void scan_batch(const struct omq_xor_scan *s, const struct omq_xor_kernels *kernels) {
    struct block *tabled = omq_alloc(s->row_count / BLOCK_ROWS, sizeof *tabled);
    size_t count = 0;
    for (size_t first = 0; first < s->row_count; first += BLOCK_ROWS) {
        struct block block = {first};
        for (unsigned r = 0; r < BLOCK_ROWS; r++)
            block.present |= (uint64_t)(s->rows[first + r] != NULL) << r;
        if (!block.present)
            continue;
        block.bits = cheapest_bits(block.present, s->count);
        if (block.bits)
            tabled[count++] = block;
        else
            scan_directly(s, kernels, &block);
    }
    /* A pass returns to each of its rows and sums for every strip, so the fewer it has of both the
     * better they stay in the cache and the TLB. But each pass has to add to all the sums. */
    for (size_t b = 0, pass = 1 + s->count / VECTORS_PER_BLOCK; b < count; b += pass)
        scan_with_tables(s, kernels, tabled + b, OMQ_MIN(pass, count - b));
    free(tabled);
}

void omq_xor_scan_with(const struct omq_xor_scan *scan, const struct omq_xor_kernels *kernels) {
    OMQ_ASSERT(scan->row_count % BLOCK_ROWS == 0 && scan->row_len % OMQ_STRIP == 0);
    struct omq_xor_scan batch = *scan;
    for (size_t left = scan->count; left > 0; left -= batch.count) {
        batch.count = left / ((left + MAX_BATCH - 1) / MAX_BATCH); /* of equal sizes */
        scan_batch(&batch, kernels);
        batch.vectors += batch.count;
        batch.sums += batch.count;
    }
}

void omq_xor_scan(const struct omq_xor_scan *scan) {
    omq_xor_scan_with(scan, omq_xor_kernels_at(0));
}

void omq_xor(uint8_t *sum, const uint8_t *row, size_t len) {
    OMQ_ASSERT(len % OMQ_STRIP == 0);
    omq_xor_kernels_at(0)->add(sum, &row, 1, len);
}
