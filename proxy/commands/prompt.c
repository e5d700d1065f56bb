#include "proxy/commands/prompt.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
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

static void ask_hidden(const char *prompt, struct omq_buf *out) {
    char *typed = getpass(prompt);
    if (!typed)
        return;
    omq_buf_put(out, typed, strlen(typed));
    omq_wipe(typed, strlen(typed));
}

enum omq_err omq_prompt_password(struct omq_buf *out, struct omq_diag *diag) {
    struct omq_buf other = {0};
    enum omq_err err = OMQ_OK;
    if (isatty(STDIN_FILENO)) {
        ask_hidden("Password: ", out);
        ask_hidden("Again: ", &other);
        if (!omq_bytes_equal(omq_buf_view(out), omq_buf_view(&other)))
            err = OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "try again", "the two passwords differ");
    } else if ((err = omq_file_read("-", TERMINAL_LINE, &other, diag)) == OMQ_OK) {
        omq_buf_text(&other);
        struct omq_bytes text = omq_buf_view(&other);
        err = omq_text_accept(&text, "the password", diag);
        omq_buf_put(out, text.data, strcspn((const char *)text.data, "\r\n"));
    }
    omq_buf_free(&other);
    return err;
}
