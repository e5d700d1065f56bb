/* Asymmetric scalar-product-preserving encryption (Choi et al. 2010), exact modulo 2^128. Broken.
 *
 *   event      = M^-1 r(e_1 .. e_d, 1)
 *   e_i >= s   = M^T t(0 .. 2 .. 0, 1 - 2s), and e_i < s is its negative
 *
 * r and t are fresh, so the dot product is rt(2(e_i - s) + 1): positive exactly on a match. */
#include <math.h>

#include "base/deque.h"
#include "lab/schemes/matrix.h"
#include "lab/schemes/scheme.h"

#define MAX_BLIND ((uint64_t)1 << 30)
#define ATTACK_TESTS 64

struct keys {
    const struct omq_domain *domain;
    struct omq_rng rng;
    struct omq_matrix for_events, for_tests;
};

struct filter {
    size_t count; /* of numbers: a whole number of vectors */
    omq_wide tests[];
};

struct matcher {
    size_t size;
    struct omq_deque filters;
};

static void draw_matrices(struct keys *k) {
    struct omq_matrix m = {k->domain->count + 1};
    do
        omq_rng_fill(k->rng, m.rows, sizeof m.rows);
    while (!omq_matrix_invert(&k->for_events, &m));
    k->for_tests = omq_matrix_transpose(&m);
}

static void *keys_new(const struct omq_domain *domain, struct omq_rng rng) {
    struct keys *k = omq_alloc(1, sizeof *k);
    *k = (struct keys){domain, rng};
    draw_matrices(k);
    return k;
}

static void put_blinded(const struct keys *k, const struct omq_matrix *m, omq_wide *vector,
                        struct omq_buf *out) {
    uint64_t blind = 1 + omq_rng_below(k->rng, MAX_BLIND - 1);
    for (size_t i = 0; i < m->size; i++)
        vector[i] *= blind;
    omq_matrix_apply(m, vector);
    omq_buf_put(out, vector, m->size * sizeof *vector);
}

static void seal_event(void *keys, const struct omq_plain_event *event, struct omq_buf *out) {
    const struct keys *k = keys;
    omq_wide vector[OMQ_MATRIX_MAX] = {0};
    for (size_t a = 0; a < k->domain->count; a++)
        vector[a] = event->values[a];
    vector[k->domain->count] = 1;
    put_blinded(k, &k->for_events, vector, out);
}

static void seal_test(const struct keys *k, size_t attribute, omq_wide bound, omq_wide sign,
                      struct omq_buf *out) {
    omq_wide vector[OMQ_MATRIX_MAX] = {0};
    vector[attribute] = 2 * sign;
    vector[k->domain->count] = (1 - 2 * bound) * sign;
    put_blinded(k, &k->for_tests, vector, out);
}

static void seal_filter(void *keys, const struct omq_box *filter, struct omq_buf *out) {
    for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++) {
        if (!filter->tests[a])
            continue;
        seal_test(keys, a, filter->low[a], 1, out);
        seal_test(keys, a, (omq_wide)filter->high[a] + 1, -(omq_wide)1, out);
    }
}

static void *matcher_new(const void *keys) {
    struct matcher *m = omq_alloc(1, sizeof *m);
    m->size = ((const struct keys *)keys)->domain->count + 1;
    return m;
}

static void matcher_free(void *matcher) {
    struct matcher *m = matcher;
    omq_deque_free_all(&m->filters);
    free(m);
}

static void add(void *matcher, struct omq_bytes sealed) {
    struct matcher *m = matcher;
    struct filter *filter = omq_alloc(1, sizeof *filter + sealed.len);
    filter->count = sealed.len / sizeof(omq_wide);
    memcpy(filter->tests, sealed.data, sealed.len);
    omq_deque_push(&m->filters, filter);
}

static void match(void *matcher, struct omq_bytes sealed, struct omq_hits *hits) {
    const struct matcher *m = matcher;
    omq_wide event[OMQ_MATRIX_MAX];
    memcpy(event, sealed.data, sealed.len);
    for (size_t i = 0; i < m->filters.len; i++) {
        const struct filter *filter = omq_deque_at(&m->filters, i);
        size_t at = 0;
        while (at < filter->count &&
               (omq_signed_wide)omq_vector_dot(&filter->tests[at], event, m->size) > 0)
            at += m->size;
        if (at == filter->count)
            hits->items[hits->len++] = i;
    }
}

/* The matcher is sent M'^T (M^T)^-1, with which anyone who has the old key gets the new one. */
static size_t change_keys(void *keys, void *matcher) {
    struct keys *k = keys;
    const struct matcher *m = matcher;
    struct omq_matrix columns = k->for_events; /* the rows of M^-1 are the columns of (M^T)^-1 */
    draw_matrices(k);
    for (size_t i = 0; i < m->size; i++)
        omq_matrix_apply(&k->for_tests, columns.rows[i]);
    struct omq_matrix update = omq_matrix_transpose(&columns);
    for (size_t i = 0; i < m->filters.len; i++) {
        struct filter *filter = omq_deque_at(&m->filters, i);
        for (size_t at = 0; at < filter->count; at += m->size)
            omq_matrix_apply(&update, &filter->tests[at]);
    }
    return m->size * m->size * sizeof(omq_wide);
}

/* Divides a line of a table by its greatest common divisor. No entry is 0. */
static void reduce(omq_signed_wide *first, size_t count, size_t stride) {
    omq_signed_wide divisor = 0;
    for (size_t i = 0; i < count; i++) {
        omq_signed_wide rest = first[i * stride] < 0 ? -first[i * stride] : first[i * stride];
        while (rest != 0) {
            omq_signed_wide next = divisor % rest;
            divisor = rest;
            rest = next;
        }
    }
    for (size_t i = 0; i < count && divisor > 1; i++)
        first[i * stride] /= divisor;
}

/* Fills a row of dot products for each of the first tests, and returns how many there are. */
static size_t tabulate(const struct matcher *m, const struct omq_leakage *leak,
                       omq_signed_wide *table) {
    size_t rows = 0;
    for (size_t i = 0; i < m->filters.len; i++) {
        const struct filter *filter = omq_deque_at(&m->filters, i);
        for (size_t at = 0; at < filter->count && rows < ATTACK_TESTS; at += m->size, rows++) {
            for (size_t e = 0; e < leak->event_count; e++) {
                omq_wide event[OMQ_MATRIX_MAX];
                memcpy(event, leak->events[e].data, leak->events[e].len);
                *table++ = (omq_signed_wide)omq_vector_dot(&filter->tests[at], event, m->size);
            }
        }
    }
    return rows;
}

/* The gcd of a test's row is its t, and that of an event's column its r. What is left is the
 * distance from a bound; the sample tells which attribute and direction each row has. */
static void attack(void *matcher, const struct omq_leakage *leak, struct omq_plain_event *guesses) {
    size_t count = leak->event_count;
    omq_signed_wide *table = omq_alloc(ATTACK_TESTS * count, sizeof *table);
    int64_t *offsets = omq_alloc(count, sizeof *offsets);
    size_t rows = tabulate(matcher, leak, table);
    for (size_t row = 0; row < rows; row++)
        reduce(&table[row * count], count, 1);
    for (size_t e = 0; e < count; e++)
        reduce(&table[e], rows, count);
    for (size_t a = 0; a < leak->domain->count; a++) {
        double misfit = INFINITY;
        for (size_t row = 0; row < rows; row++) {
            for (int sign = -1; sign <= 1; sign += 2) {
                for (size_t e = 0; e < count; e++)
                    offsets[e] = (int64_t)((sign * table[row * count + e] - 1) / 2);
                omq_guess_by_offsets(leak, a, offsets, &misfit, guesses);
            }
        }
    }
    free(offsets);
    free(table);
}

const struct omq_scheme omq_scheme_aspe = {
    .name = "aspe",
    .predicates = "=, range",
    .attack_name = "gcds of dot products",
    .key_change_name = "the matcher converts subscriptions",
    .keys_new = keys_new,
    .keys_free = free,
    .seal_event = seal_event,
    .seal_filter = seal_filter,
    .matcher_new = matcher_new,
    .matcher_free = matcher_free,
    .add = add,
    .match = match,
    .change_keys = change_keys,
    .attack = attack,
};
