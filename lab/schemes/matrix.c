#include "lab/schemes/matrix.h"

omq_wide omq_vector_dot(const omq_wide *a, const omq_wide *b, size_t size) {
    omq_wide sum = 0;
    for (size_t i = 0; i < size; i++)
        sum += a[i] * b[i];
    return sum;
}

void omq_matrix_apply(const struct omq_matrix *m, omq_wide *vector) {
    omq_wide product[OMQ_MATRIX_MAX];
    for (size_t i = 0; i < m->size; i++)
        product[i] = omq_vector_dot(m->rows[i], vector, m->size);
    memcpy(vector, product, m->size * sizeof *vector);
}

struct omq_matrix omq_matrix_transpose(const struct omq_matrix *m) {
    struct omq_matrix result = {m->size};
    for (size_t i = 0; i < m->size; i++)
        for (size_t j = 0; j < m->size; j++)
            result.rows[j][i] = m->rows[i][j];
    return result;
}

/* Newton's method: an odd number is its own inverse modulo 8, and each step doubles the bits. */
static omq_wide invert_odd(omq_wide odd) {
    omq_wide inverse = odd;
    while (odd * inverse != 1)
        inverse *= 2 - odd * inverse;
    return inverse;
}

/* Adds a multiple of one row to another, in both matrices. */
static void add_row(struct omq_matrix *a, struct omq_matrix *b, size_t to, size_t from,
                    omq_wide factor) {
    for (size_t j = 0; j < a->size; j++) {
        a->rows[to][j] += factor * a->rows[from][j];
        b->rows[to][j] += factor * b->rows[from][j];
    }
}

/* Gauss-Jordan, with odd pivots. */
bool omq_matrix_invert(struct omq_matrix *out, const struct omq_matrix *m) {
    struct omq_matrix work = *m;
    *out = (struct omq_matrix){m->size};
    for (size_t i = 0; i < m->size; i++)
        out->rows[i][i] = 1;
    for (size_t column = 0; column < m->size; column++) {
        size_t pivot = column;
        while (pivot < m->size && work.rows[pivot][column] % 2 == 0)
            pivot++;
        if (pivot == m->size)
            return false;
        if (pivot != column)
            add_row(&work, out, column, pivot, 1);
        add_row(&work, out, column, column, invert_odd(work.rows[column][column]) - 1);
        for (size_t i = 0; i < m->size; i++)
            if (i != column)
                add_row(&work, out, i, column, -work.rows[i][column]);
    }
    return true;
}
