#include "base/password.h"

#include <ctype.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

void omq_password_ask(const char *noun, struct omq_buf *out) {
    char *prompt = omq_format("%c%s: ", toupper((unsigned char)noun[0]), noun + 1);
    char *typed = getpass(prompt);
    free(prompt);
    if (!typed)
        return;
    omq_buf_put(out, typed, strlen(typed));
    omq_wipe(typed, strlen(typed));
}

enum omq_err omq_password_ask_new(const char *noun, struct omq_buf *out, struct omq_diag *diag) {
    struct omq_buf again = {0};
    omq_password_ask(noun, out);
    omq_password_ask("again", &again);
    bool same = omq_bytes_equal(omq_buf_view(out), omq_buf_view(&again));
    omq_buf_free(&again);
    return same ? OMQ_OK
                : OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "try again", "the two %ss differ", noun);
}

enum omq_err omq_password_read(const char *path, struct omq_buf *out, struct omq_diag *diag) {
    struct omq_buf file = {0};
    enum omq_err err = omq_file_read(path, OMQ_PASSWORD_MAX_FILE, &file, diag);
    omq_buf_text(&file);
    struct omq_bytes text = omq_buf_view(&file);
    if (!err)
        err = omq_text_accept(&text, strcmp(path, "-") == 0 ? "standard input" : path, diag);
    if (!err)
        omq_buf_put(out, text.data, strcspn((const char *)text.data, "\r\n"));
    omq_buf_free(&file);
    return err;
}
