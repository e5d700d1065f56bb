/* matrix.h - small vectors and square matrices of integers modulo 2^128. */
#pragma once

#include "lab/schemes/workload.h"

#define OMQ_MATRIX_MAX (OMQ_DOMAIN_MAX + 1)

__extension__ typedef unsigned __int128 omq_wide;
__extension__ typedef __int128 omq_signed_wide;

struct omq_matrix {
    size_t size;
    omq_wide rows[OMQ_MATRIX_MAX][OMQ_MATRIX_MAX];
};

omq_wide omq_vector_dot(const omq_wide *a, const omq_wide *b, size_t size);
/* Replaces `vector` with the matrix times it. */
void omq_matrix_apply(const struct omq_matrix *m, omq_wide *vector);
struct omq_matrix omq_matrix_transpose(const struct omq_matrix *m);
/* False if the determinant is even, when there is no inverse. */
bool omq_matrix_invert(struct omq_matrix *out, const struct omq_matrix *m);
