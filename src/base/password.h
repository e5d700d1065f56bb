/* password.h - a password or passphrase, typed at the terminal or kept in a file. */
#pragma once

#include "base/buf.h"

#define OMQ_PASSWORD_MAX_FILE 4096

/* Asks at the terminal, which does not show the answer. `noun` is "password" or "passphrase". */
void omq_password_ask(const char *noun, struct omq_buf *out);
/* The same for a new one, which must be typed twice. */
OMQ_MUST_USE enum omq_err omq_password_ask_new(const char *noun, struct omq_buf *out,
                                               struct omq_diag *diag);
/* The first line of a text file, without its end. The path "-" is standard input. */
OMQ_MUST_USE enum omq_err omq_password_read(const char *path, struct omq_buf *out,
                                            struct omq_diag *diag);
