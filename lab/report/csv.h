/* csv.h - tables as spreadsheets save them.
 * Reads commas, semicolons or tabs, a "sep=" line, quotes, any line ending and a byte order mark.
 * Blank rows are skipped, and blanks around a cell are dropped. The first row is row 0, whether or
 * not it is a heading. */
#pragma once

#include "base/buf.h"

#define OMQ_CSV_MAX_FILE (64 * OMQ_MIB)
#define OMQ_CSV_MAX_ROWS 5000000
#define OMQ_CSV_NO_COLUMN SIZE_MAX

struct omq_csv;

/* `name` is what errors call the text. */
OMQ_MUST_USE enum omq_err omq_csv_parse(struct omq_csv **out, struct omq_bytes text,
                                        const char *name, struct omq_diag *diag);
OMQ_MUST_USE enum omq_err omq_csv_load(struct omq_csv **out, const char *path,
                                       struct omq_diag *diag);
void omq_csv_free(struct omq_csv *csv); /* accepts NULL */

size_t omq_csv_rows(const struct omq_csv *csv);
/* The number of cells in a row, without empty ones at its end. */
size_t omq_csv_width(const struct omq_csv *csv, size_t row);
/* The line of the file on which a row starts, for errors. */
size_t omq_csv_line(const struct omq_csv *csv, size_t row);
/* "" if the row has no such column. */
const char *omq_csv_cell(const struct omq_csv *csv, size_t row, size_t column);
/* The column whose cell in row 0 is `heading`, in any letter case, or OMQ_CSV_NO_COLUMN. */
size_t omq_csv_column(const struct omq_csv *csv, const char *heading);
/* Reads a cell as a number, with a decimal point or comma and any thousands separators. The rest of
 * the file decides what "1,234" and "1.234" mean. */
bool omq_csv_number(const struct omq_csv *csv, size_t row, size_t column, double *out);

/* Appends text as one cell, so that no spreadsheet takes it for a formula. */
void omq_csv_put_text(struct omq_buf *out, const char *text);
