/* auth_cell.h - the cells that carry proofs of the overlay key, and what guests may exchange.
 *
 *   cell = version:u8 | demanded:u32 | generation:u32 | proof[32]
 *          | kind:u8 | total:u32 | offset:u32 | fragment:bytes16 | zeros
 *
 * Every cell repeats its sender's statement, and may carry the next fragment of one message. */
#pragma once

#include "tree/auth/auth.h"

#define OMQ_AUTH_VERSION 1
#define OMQ_AUTH_CELL_HEADER 52
#define OMQ_AUTH_MAX_ASK (320 * OMQ_KIB) /* room for the longest chain, sealed */

struct omq_auth_statement {
    uint32_t demanded;   /* the lowest generation that the sender admits */
    uint32_t generation; /* the one that it proves, or 0 */
    uint8_t proof[OMQ_HASH_LEN];
};

struct omq_auth_cell {
    struct omq_auth_statement statement;
    uint8_t kind; /* as in struct omq_auth_control; OMQ_AUTH_OTHER has no message */
    size_t total, offset;
    struct omq_bytes fragment;
};

/* Replaces what `out` holds with a cell of `size` bytes. */
void omq_auth_cell_write(struct omq_buf *out, const struct omq_auth_cell *cell, size_t size);
OMQ_MUST_USE enum omq_err omq_auth_cell_parse(struct omq_auth_cell *out, struct omq_bytes bytes);
