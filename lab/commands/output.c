#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "lab/commands/commands.h"

enum omq_err omq_lab_output(const struct omq_cli_args *args, const json_t *results, json_t *rows,
                            const struct omq_report *report, struct omq_diag *diag) {
    struct omq_buf text = {0};
    if (omq_cli_flag(args, "json"))
        omq_table_write_json(results, &text);
    else
        omq_table_write_text(rows, &text);
    bool printed = fputs(omq_buf_text(&text), stdout) >= 0 && fflush(stdout) == 0;
    omq_buf_free(&text);
    if (!printed)
        return OMQ_FAIL(diag, OMQ_ERR_IO, "check where standard output goes",
                        "cannot print the results: %s", strerror(errno));
    const char *dir = report ? omq_cli_value(args, "out") : NULL;
    if (!dir)
        return OMQ_OK;
    enum omq_err err = omq_report_save(report, results, dir, diag);
    if (err == OMQ_OK)
        fprintf(stderr, "wrote %s/report.html\n", dir);
    return err;
}
