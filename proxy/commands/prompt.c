#include "proxy/commands/prompt.h"

#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/password.h"
#include "base/text.h"

#define TERMINAL_LINE 4096 /* the kernel drops the rest of a longer line */

enum omq_err omq_prompt_paste(const char *prompt, size_t limit, struct omq_buf *out,
                              struct omq_diag *diag) {
    enum omq_err err = OMQ_OK;
    if (!isatty(STDIN_FILENO))
        return omq_file_read("-", limit, out, diag);
    fprintf(stderr, "%s\n", prompt);
    char line[TERMINAL_LINE];
    for (ssize_t n; !err && (n = read(STDIN_FILENO, line, sizeof line)) > 0;) {
        if (omq_text_trim(OMQ_BYTES(line, (size_t)n)).len > 0)
            omq_buf_put(out, line, (size_t)n);
        else if (out->len > 0)
            break;
        if (n == TERMINAL_LINE || out->len > limit)
            err = OMQ_FAIL(diag, OMQ_ERR_LIMIT, "save it to a file, and add: < FILE",
                           "that is too long to paste into a terminal");
    }
    omq_wipe(line, sizeof line);
    return err;
}

enum omq_err omq_prompt_password(struct omq_buf *out, struct omq_diag *diag) {
    return isatty(STDIN_FILENO) ? omq_password_ask_new("password", out, diag)
                                : omq_password_read("-", out, diag);
}
