/* lexer.h - splits a condition into words, for parser.c. */
#pragma once

#include "space/condition.h"

enum omq_lexeme {
    OMQ_LEX_END,
    OMQ_LEX_WORD, /* a keyword or a name */
    OMQ_LEX_QUOTED_NAME,
    OMQ_LEX_VALUE,
    OMQ_LEX_COMPARE,
    OMQ_LEX_OPEN,
    OMQ_LEX_CLOSE,
    OMQ_LEX_COMMA,
};

struct omq_lexer {
    struct omq_bytes source;
    /* As long as the source. A word's text is put at the offset where the word starts. */
    uint8_t *store;
    struct omq_diag *diag;
    enum omq_err err; /* the first; from then on there is only OMQ_LEX_END */

    enum omq_lexeme kind;
    size_t start, end;
    struct omq_value value; /* a name is in its `text` */
    unsigned orders;
};

void omq_lexer_advance(struct omq_lexer *lexer);
/* Reports an error at the present word, unless there has been one. */
void omq_lexer_fail(struct omq_lexer *lexer, enum omq_err err, const char *cause, const char *hint);
