#include <errno.h>
#include <stdio.h>

#include "lab/commands/commands.h"

static enum omq_err print(struct omq_buf *text, struct omq_diag *diag) {
    if (fputs(omq_buf_text(text), stdout) < 0 || fflush(stdout) != 0)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "check where standard output goes",
                        "cannot print the results: %s", strerror(errno));
    return OMQ_OK;
}

enum omq_err omq_lab_output(const struct omq_cli_args *args, json_t *results, json_t *rows,
                            struct omq_report *report, struct omq_diag *diag) {
    const char *dir = report ? omq_cli_value(args, "out") : NULL;
    struct omq_buf text = {0};
    if (omq_cli_flag(args, "json"))
        omq_table_write_json(results, &text);
    else
        omq_table_write_text(rows ? rows : results, &text);
    enum omq_err err = print(&text, diag);
    if (err == OMQ_OK && dir)
        err = omq_report_save(report, results, dir, diag);
    if (err == OMQ_OK && dir)
        fprintf(stderr, "wrote %s/report.html\n", dir);
    omq_buf_free(&text);
    omq_report_free(report);
    json_decref(rows);
    json_decref(results);
    return err;
}
