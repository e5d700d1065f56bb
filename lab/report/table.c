#include "lab/report/table.h"

#include <math.h>

#include "lab/report/csv.h"
#include "lab/report/plot.h"

#define DIGITS 6

static void set_part(json_t *row, const char *key, const char *suffix, double value) {
    char *name = omq_format("%s%s", key, suffix);
    json_object_set_new(row, name, isfinite(value) ? json_real(value) : json_null());
    free(name);
}

static json_t *get_part(const json_t *row, const char *key, const char *suffix) {
    char *name = omq_format("%s%s", key, suffix);
    json_t *value = json_object_get(row, name);
    free(name);
    return value;
}

void omq_row_set_number(json_t *row, const char *key, double value) {
    set_part(row, key, "", value);
}

void omq_row_set_estimate(json_t *row, const char *key, struct omq_estimate estimate) {
    set_part(row, key, "", estimate.value);
    set_part(row, key, "_low", estimate.low);
    set_part(row, key, "_high", estimate.high);
}

static bool is_bound(const json_t *row, const char *key) {
    const char *suffix = strrchr(key, '_');
    return suffix && (strcmp(suffix, "_low") == 0 || strcmp(suffix, "_high") == 0) &&
           json_object_getn(row, key, (size_t)(suffix - key));
}

/* The keys of all rows, in order of first use, as an array. */
static json_t *columns_of(json_t *rows, bool with_bounds) {
    json_t *columns = json_array(), *seen = json_object(), *row, *value;
    const char *key;
    size_t r;
    json_array_foreach(rows, r, row) {
        json_object_foreach(row, key, value) {
            if (json_object_get(seen, key) || (!with_bounds && is_bound(row, key)))
                continue;
            json_object_set_new(seen, key, json_true());
            json_array_append_new(columns, json_string(key));
        }
    }
    json_decref(seen);
    return columns;
}

static void put_rounded(struct omq_buf *out, double value) {
    value = fabs(value) < 5e-7 ? 0 : value;
    double size = fabs(value);
    if (size >= 100 || value == round(value))
        omq_buf_printf(out, "%.0f", value + 0.0);
    else
        omq_buf_printf(out, "%.*f", size >= 10 ? 1 : size >= 1 ? 2 : size >= 0.001 ? 3 : 6, value);
}

static void put_value(struct omq_buf *out, const json_t *value) {
    if (json_is_string(value))
        omq_buf_printf(out, "%s", json_string_value(value));
    else if (json_is_number(value))
        put_rounded(out, json_number_value(value));
    else if (json_is_boolean(value))
        omq_buf_printf(out, "%s", json_is_true(value) ? "yes" : "no");
    else if (json_is_array(value) || json_is_object(value))
        omq_table_write_json(value, out);
    else
        omq_buf_u8(out, '-');
}

/* Row 0 is the heading. Free the result. */
static char *cell_text(json_t *rows, json_t *columns, size_t r, size_t c) {
    const char *key = json_string_value(json_array_get(columns, c));
    struct omq_buf text = {0};
    if (r == 0) {
        for (; *key; key++)
            omq_buf_u8(&text, *key == '_' ? ' ' : (uint8_t)*key);
    } else {
        const json_t *row = json_array_get(rows, r - 1);
        const json_t *low = get_part(row, key, "_low"), *high = get_part(row, key, "_high");
        put_value(&text, json_object_get(row, key));
        if (json_is_number(low) && json_is_number(high) &&
            json_number_value(high) - json_number_value(low) >
                fmax(1e-6, 1e-4 * fabs(json_number_value(high)))) {
            omq_buf_printf(&text, " (");
            put_value(&text, low);
            omq_buf_printf(&text, " to ");
            put_value(&text, high);
            omq_buf_u8(&text, ')');
        }
    }
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] < ' ' || text.data[i] == 0x7f)
            text.data[i] = ' ';
    return omq_buf_text(&text);
}

void omq_table_write_text(json_t *rows, struct omq_buf *out) {
    json_t *columns = columns_of(rows, false);
    size_t count = json_array_size(columns), height = json_array_size(rows) + 1;
    size_t *widths = omq_alloc(count, sizeof *widths);
    char **cells = omq_alloc(count * height, sizeof *cells);
    for (size_t i = 0; i < count * height; i++) {
        cells[i] = cell_text(rows, columns, i / count, i % count);
        widths[i % count] = OMQ_MAX(widths[i % count], strlen(cells[i]));
    }
    for (size_t i = 0; i < count * height; i++) {
        bool last = i % count == count - 1;
        omq_buf_printf(out, "| %-*s %s", (int)widths[i % count], cells[i], last ? "|\n" : "");
        free(cells[i]);
        for (size_t c = 0; i == count - 1 && c < count; c++) {
            omq_buf_u8(out, '|');
            memset(omq_buf_extend(out, widths[c] + 2), '-', widths[c] + 2);
            omq_buf_printf(out, "%s", c == count - 1 ? "|\n" : "");
        }
    }
    free(cells);
    free(widths);
    json_decref(columns);
}

void omq_table_write_html(json_t *rows, struct omq_buf *out) {
    json_t *columns = columns_of(rows, false);
    omq_buf_printf(out, "<table>\n");
    for (size_t r = 0; r <= json_array_size(rows); r++) {
        omq_buf_printf(out, "<tr>");
        for (size_t c = 0; c < json_array_size(columns); c++) {
            char *text = cell_text(rows, columns, r, c);
            omq_buf_printf(out, "%s", r == 0 ? "<th scope=\"col\">" : "<td>");
            omq_markup_put_text(out, text);
            omq_buf_printf(out, "%s", r == 0 ? "</th>" : "</td>");
            free(text);
        }
        omq_buf_printf(out, "</tr>\n");
    }
    omq_buf_printf(out, "</table>\n");
    json_decref(columns);
}

static void put_csv_value(struct omq_buf *out, const json_t *value) {
    struct omq_buf text = {0};
    if (json_is_integer(value)) {
        omq_buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        omq_buf_printf(out, "%.*g", DIGITS, json_real_value(value));
    } else if (value && !json_is_null(value)) {
        put_value(&text, value);
        omq_csv_put_text(out, omq_buf_text(&text));
    }
    omq_buf_free(&text);
}

void omq_table_write_csv(json_t *rows, struct omq_buf *out) {
    json_t *columns = columns_of(rows, true), *column;
    size_t c;
    for (size_t r = 0; r <= json_array_size(rows); r++) {
        json_array_foreach(columns, c, column) {
            if (c > 0)
                omq_buf_u8(out, ',');
            put_csv_value(out, r == 0 ? column
                                      : json_object_get(json_array_get(rows, r - 1),
                                                        json_string_value(column)));
        }
        omq_buf_u8(out, '\n');
    }
    json_decref(columns);
}

void omq_table_write_json(const json_t *value, struct omq_buf *out) {
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(DIGITS));
    OMQ_ASSERT(text);
    omq_buf_printf(out, "%s\n", text);
    free(text);
}
