#include "access/sexp.h"

#include <ctype.h>

#define MAX_DIGITS 8

static int peek(const struct omq_reader *r) {
    return r->failed || r->left == 0 ? 0 : *r->pos;
}

struct omq_bytes omq_sexp_atom(struct omq_reader *r) {
    size_t len = 0;
    size_t digits = 0;
    bool leading_zero = peek(r) == '0';
    for (; isdigit(peek(r)) && digits < MAX_DIGITS; digits++)
        len = len * 10 + (size_t)(omq_reader_u8(r) - '0');
    if (digits == 0 || (leading_zero && digits > 1) || omq_reader_u8(r) != ':')
        r->failed = true;
    return omq_reader_take(r, len);
}

struct omq_bytes omq_sexp_next(struct omq_reader *r) {
    struct omq_reader ahead = *r;
    size_t depth = 0;
    do {
        if (peek(&ahead) == ')' && depth > 0) {
            omq_reader_u8(&ahead);
            depth--;
            continue;
        }
        if (peek(&ahead) == '(' && depth < OMQ_SEXP_MAX_DEPTH) {
            omq_reader_u8(&ahead);
            depth++;
        }
        omq_sexp_atom(&ahead);
    } while (depth > 0 && !ahead.failed);
    r->failed = ahead.failed;
    return omq_reader_take(r, r->left - ahead.left);
}

bool omq_sexp_take_word(struct omq_reader *r, const char *word) {
    struct omq_reader ahead = *r;
    if (!omq_bytes_equal(omq_sexp_atom(&ahead), omq_bytes_of(word)) || ahead.failed)
        return false;
    *r = ahead;
    return true;
}

bool omq_sexp_at_list(const struct omq_reader *r, const char *head) {
    struct omq_reader ahead = *r;
    return omq_reader_u8(&ahead) == '(' && omq_sexp_take_word(&ahead, head);
}

struct omq_reader omq_sexp_list(struct omq_reader *r, const char *head) {
    r->failed = !omq_sexp_at_list(r, head);
    struct omq_bytes whole = omq_sexp_next(r);
    if (r->failed)
        return *r;
    struct omq_reader list = omq_reader_of(OMQ_BYTES(whole.data + 1, whole.len - 2));
    omq_sexp_atom(&list);
    return list;
}

void omq_sexp_leave(struct omq_reader *r, const struct omq_reader *list) {
    r->failed = r->failed || !omq_reader_done(list);
}

void omq_sexp_put_atom(struct omq_buf *out, struct omq_bytes atom) {
    omq_buf_printf(out, "%zu:", atom.len);
    omq_buf_put(out, atom.data, atom.len);
}

void omq_sexp_put(struct omq_buf *out, const char *text) {
    while (*text) {
        size_t len = strcspn(text, "() ");
        if (len > 0)
            omq_sexp_put_atom(out, OMQ_BYTES(text, len));
        else if (*text != ' ')
            omq_buf_u8(out, (uint8_t)*text);
        text += OMQ_MAX(len, (size_t)1);
    }
}
