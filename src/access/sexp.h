/* sexp.h - canonical S-expressions (RFC 9804), read in place.
 * As in SPKI, a list starts with an atom. Display hints are not used, and are refused. */
#pragma once

#include "base/buf.h"
#include "base/reader.h"

#define OMQ_SEXP_MAX_DEPTH 16

/* Consumes one whole expression. Anything that is not canonical fails the reader. */
struct omq_bytes omq_sexp_next(struct omq_reader *r);
/* Consumes an atom and returns its content. */
struct omq_bytes omq_sexp_atom(struct omq_reader *r);
/* Consumes a list that starts with `head`, and returns a reader over the rest of it. On anything
 * else both readers fail. */
struct omq_reader omq_sexp_list(struct omq_reader *r, const char *head);
/* Fails `r` unless `list` was read to its end. */
void omq_sexp_leave(struct omq_reader *r, const struct omq_reader *list);
/* Whether a list that starts with `head`, or the atom `word`, comes next. */
bool omq_sexp_at_list(const struct omq_reader *r, const char *head);
bool omq_sexp_take_word(struct omq_reader *r, const char *word);

void omq_sexp_put_atom(struct omq_buf *out, struct omq_bytes atom);
/* Appends fixed text as people write it, such as "(tag (* set": each word becomes an atom. */
void omq_sexp_put(struct omq_buf *out, const char *text);
