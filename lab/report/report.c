#include "lab/report/report.h"

#include "base/deque.h"
#include "base/file.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<link rel=\"icon\" href=\"data:,\">\n"
    "<style>\n"
    "body { font: 16px/1.5 sans-serif; color: #222; background: #fff; max-width: 64rem;\n"
    "  margin: 2rem auto; padding: 0 1rem; }\n"
    "h1 { font-size: 1.6rem; overflow-wrap: anywhere; }\n"
    "h2 { font-size: 1.2rem; margin-top: 2rem; }\n"
    "p { max-width: 48rem; overflow-wrap: anywhere; }\n"
    "figure { margin: 1.5rem 0; max-width: 48rem; }\n"
    ".wide, pre { overflow-x: auto; }\n"
    "table { border-collapse: collapse; font-size: 0.85rem; font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: 0.3rem 0.6rem; border-bottom: 1px solid #ddd; text-align: left; }\n"
    "th { border-bottom: 2px solid #888; vertical-align: bottom; }\n"
    "td { white-space: nowrap; }\n"
    "pre { background: #f5f5f5; padding: 1rem; font-size: 0.8rem; }\n"
    "</style>\n";

struct file {
    char *name;
    struct omq_buf bytes;
};

struct omq_report {
    struct omq_buf page;
    struct omq_deque files;
};

static void put_element(struct omq_report *report, const char *tag, const char *text) {
    omq_buf_printf(&report->page, "<%s>", tag);
    omq_markup_put_text(&report->page, text);
    omq_buf_printf(&report->page, "</%s>\n", tag);
}

static struct omq_buf *add_file(struct omq_report *report, const char *name, const char *ending) {
    struct file *file = omq_alloc(1, sizeof *file);
    file->name = omq_format("%s%s", name, ending);
    omq_deque_push(&report->files, file);
    return &file->bytes;
}

struct omq_report *omq_report_new(const char *title) {
    struct omq_report *report = omq_alloc(1, sizeof *report);
    omq_buf_printf(&report->page, "%s", head);
    put_element(report, "title", title);
    put_element(report, "h1", title);
    return report;
}

void omq_report_free(struct omq_report *report) {
    if (!report)
        return;
    for (struct file *file; (file = omq_deque_pop(&report->files));) {
        free(file->name);
        omq_buf_free(&file->bytes);
        free(file);
    }
    omq_deque_free(&report->files);
    omq_buf_free(&report->page);
    free(report);
}

void omq_report_heading(struct omq_report *report, const char *text) {
    put_element(report, "h2", text);
}

void omq_report_paragraph(struct omq_report *report, const char *format, ...) {
    va_list args;
    va_start(args, format);
    char *text = omq_vformat(format, args);
    va_end(args);
    put_element(report, "p", text);
    free(text);
}

void omq_report_table(struct omq_report *report, const char *name, json_t *rows) {
    omq_buf_printf(&report->page, "<div class=\"wide\">\n");
    omq_table_write_html(rows, &report->page);
    omq_buf_printf(&report->page, "</div>\n");
    omq_table_write_csv(rows, add_file(report, name, ".csv"));
}

void omq_report_drawing(struct omq_report *report, const char *name, struct omq_bytes svg) {
    omq_buf_printf(&report->page, "<figure>\n");
    omq_buf_put(&report->page, svg.data, svg.len);
    omq_buf_printf(&report->page, "</figure>\n");
    omq_buf_put(add_file(report, name, ".svg"), svg.data, svg.len);
}

void omq_report_plot(struct omq_report *report, const char *name, const struct omq_plot *plot) {
    struct omq_buf svg = {0};
    omq_plot_write(plot, &svg);
    omq_report_drawing(report, name, omq_buf_view(&svg));
    omq_buf_free(&svg);
}

void omq_report_listing(struct omq_report *report, const char *file_name, const char *text) {
    omq_buf_printf(&report->page, "<details>\n");
    put_element(report, "summary", file_name);
    put_element(report, "pre", text);
    omq_buf_printf(&report->page, "</details>\n");
    omq_buf_printf(add_file(report, file_name, ""), "%s", text);
}

static enum omq_err save(const char *dir, const char *name, const struct omq_buf *bytes,
                         struct omq_diag *diag) {
    char *path = omq_format("%s/%s", dir, name);
    enum omq_err err = omq_file_write(path, omq_buf_view(bytes), diag);
    free(path);
    return err;
}

enum omq_err omq_report_save(const struct omq_report *report, const json_t *results,
                             const char *dir, struct omq_diag *diag) {
    struct omq_buf json = {0};
    omq_table_write_json(results, &json);
    enum omq_err err = omq_file_make_dir(dir, diag);
    if (err == OMQ_OK)
        err = save(dir, "results.json", &json, diag);
    for (size_t i = 0; err == OMQ_OK && i < report->files.len; i++) {
        const struct file *file = omq_deque_at(&report->files, i);
        err = save(dir, file->name, &file->bytes, diag);
    }
    if (err == OMQ_OK)
        err = save(dir, "report.html", &report->page, diag);
    omq_buf_free(&json);
    return err;
}
