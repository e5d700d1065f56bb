/* prompt.h - secrets from standard input, typed at a terminal or piped in. */
#pragma once

#include "base/buf.h"

/* Reads to the end of input; from a terminal, to the first empty line after some text. */
OMQ_MUST_USE enum omq_err omq_prompt_paste(const char *prompt, size_t limit, struct omq_buf *out,
                                           struct omq_diag *diag);
/* Reads one line, without its end. A terminal does not show it, and is asked twice. */
OMQ_MUST_USE enum omq_err omq_prompt_password(struct omq_buf *out, struct omq_diag *diag);
