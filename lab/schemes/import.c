#include "lab/schemes/import.h"

#include <math.h>
#include <strings.h>

#define MIN_ROWS 4
#define MAX_ROWS 1000000
#define FINEST_STEP 1e-9
#define SLACK 1e-6 /* of a step, for what binary fractions lose */

/* How a column's cells become whole numbers. */
struct scale {
    double min, step;
    const char **names; /* of a category, sorted; otherwise NULL */
    size_t name_count;
};

struct importer {
    const struct omq_import *from;
    struct omq_dataset *data;
    struct scale scales[OMQ_DOMAIN_MAX];
    struct omq_diag *diag;
};

static int by_name(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* A name that no event has gets the number after the last that one has. */
static uint64_t code_of(const struct scale *scale, const char *name) {
    const char **found = bsearch(&name, scale->names, scale->name_count, sizeof name, by_name);
    return found ? (uint64_t)(found - scale->names) : scale->name_count;
}

static void read_category(struct importer *im, size_t a) {
    struct omq_dataset *data = im->data;
    struct scale *scale = &im->scales[a];
    scale->names = omq_alloc(data->sample_count, sizeof *scale->names);
    for (size_t i = 0; i < data->sample_count; i++)
        scale->names[i] = omq_csv_cell(im->from->events, i + 1, a);
    qsort(scale->names, data->sample_count, sizeof *scale->names, by_name);
    for (size_t i = 0; i < data->sample_count; i++)
        if (i == 0 || strcmp(scale->names[i], scale->names[scale->name_count - 1]) != 0)
            scale->names[scale->name_count++] = scale->names[i];
    for (size_t i = 0; i < data->sample_count; i++)
        data->sample[i].values[a] = code_of(scale, omq_csv_cell(im->from->events, i + 1, a));
    data->domain.category[a] = true;
    data->domain.last[a] = scale->name_count;
}

static bool fits_step(const double *numbers, size_t count, double min, double step) {
    for (size_t i = 0; i < count; i++)
        if (fabs(remainder(numbers[i] - min, step)) > step * SLACK)
            return false;
    return true;
}

static void read_numbers(struct importer *im, size_t a, const double *numbers) {
    struct omq_dataset *data = im->data;
    double min = numbers[0], max = numbers[0], step = 1;
    for (size_t i = 0; i < data->sample_count; i++) {
        min = fmin(min, numbers[i]);
        max = fmax(max, numbers[i]);
    }
    while (step > FINEST_STEP && !fits_step(numbers, data->sample_count, min, step))
        step /= 10;
    while ((max - min) / step >= OMQ_IMPORT_MAX_CELLS - 1)
        step *= 10;
    im->scales[a] = (struct scale){min, step};
    for (size_t i = 0; i < data->sample_count; i++)
        data->sample[i].values[a] = (uint64_t)round((numbers[i] - min) / step);
    /* One cell past the data, where a filter that no event can pass is put. */
    data->domain.last[a] = (uint64_t)round((max - min) / step) + 1;
}

static bool read_number(const struct omq_csv *csv, size_t row, size_t column, double *out) {
    return omq_csv_number(csv, row, column, out) && fabs(*out) < 1e100;
}

/* A column is numeric if most of it is, so that one slip does not turn it into a category. */
static enum omq_err read_column(struct importer *im, size_t a) {
    const struct omq_csv *csv = im->from->events;
    size_t count = im->data->sample_count, texts = 0, blanks = 0, first_other = 0;
    double *numbers = omq_alloc(count, sizeof *numbers);
    for (size_t row = count; row > 0; row--) {
        if (read_number(csv, row, a, &numbers[row - 1]))
            continue;
        first_other = row;
        *(*omq_csv_cell(csv, row, a) ? &texts : &blanks) += 1;
    }
    enum omq_err err = OMQ_OK;
    if (first_other == 0)
        read_numbers(im, a, numbers);
    else if (2 * texts > count - blanks)
        read_category(im, a);
    else
        err = OMQ_FAIL(im->diag, OMQ_ERR_MALFORMED, "correct the cell, or remove its row",
                       "%s, line %zu: %s is '%s', not a number", im->from->events_name,
                       omq_csv_line(csv, first_other), omq_csv_cell(csv, 0, a),
                       omq_csv_cell(csv, first_other, a));
    free(numbers);
    return err;
}

static enum omq_err check_shape(const struct omq_csv *csv, const char *name, size_t min_rows,
                                size_t max_rows, struct omq_diag *diag) {
    size_t rows = omq_csv_rows(csv);
    if (rows <= min_rows || rows > max_rows + 1)
        return OMQ_FAIL(diag, rows <= min_rows ? OMQ_ERR_MALFORMED : OMQ_ERR_LIMIT, "",
                        "%s needs a row of headings, and from %zu to %zu rows below it", name,
                        min_rows, max_rows);
    for (size_t column = 0; column < omq_csv_width(csv, 0) && column < 3 * OMQ_DOMAIN_MAX;
         column++) {
        const char *heading = omq_csv_cell(csv, 0, column);
        double number = 0;
        if (!*heading || omq_csv_number(csv, 0, column, &number) ||
            omq_csv_column(csv, heading) != column)
            return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "start the file with a name for each column",
                            "%s: column %zu has no heading of its own", name, column + 1);
    }
    for (size_t row = 1; row < rows; row++)
        if (omq_csv_width(csv, row) > omq_csv_width(csv, 0))
            return OMQ_FAIL(
                diag, OMQ_ERR_MALFORMED,
                "start the file with its headings, and quote a cell that holds the separator",
                "%s, line %zu: more cells than headings", name, omq_csv_line(csv, row));
    const char *last = omq_csv_cell(csv, rows - 1, 0);
    if (strcasecmp(last, "total") == 0 || strcasecmp(last, "totals") == 0 ||
        strcasecmp(last, "sum") == 0)
        return OMQ_FAIL(diag, OMQ_ERR_MALFORMED, "remove it, or move it up if it is data",
                        "%s, line %zu looks like a row of totals", name,
                        omq_csv_line(csv, rows - 1));
    return OMQ_OK;
}

static enum omq_err read_events(struct importer *im) {
    const struct omq_csv *csv = im->from->events;
    struct omq_dataset *data = im->data;
    enum omq_err err = check_shape(csv, im->from->events_name, MIN_ROWS, MAX_ROWS, im->diag);
    if (err != OMQ_OK)
        return err;
    if (omq_csv_width(csv, 0) > OMQ_DOMAIN_MAX)
        return OMQ_FAIL(im->diag, OMQ_ERR_LIMIT, "keep the columns that subscribers filter on",
                        "%s has more than %d columns", im->from->events_name, OMQ_DOMAIN_MAX);
    data->domain.count = omq_csv_width(csv, 0);
    data->sample_count = omq_csv_rows(csv) - 1;
    data->sample = omq_alloc(data->sample_count, sizeof *data->sample);
    for (size_t a = 0; err == OMQ_OK && a < data->domain.count; a++)
        err = read_column(im, a);
    return err;
}

/* What a column of filters says of an attribute. */
struct role {
    size_t attribute;
    bool low, high;
};

static enum omq_err find_role(const struct importer *im, const char *heading, struct role *out) {
    for (size_t a = 0; a < im->data->domain.count; a++) {
        const char *name = omq_csv_cell(im->from->events, 0, a);
        if (strncasecmp(heading, name, strlen(name)) != 0)
            continue;
        const char *ending = heading + strlen(name);
        bool bounds = *ending && strchr("_- ", *ending) && !im->data->domain.category[a];
        *out = (struct role){a, !*ending || (bounds && strcasecmp(ending + 1, "min") == 0),
                             !*ending || (bounds && strcasecmp(ending + 1, "max") == 0)};
        if (out->low || out->high)
            return OMQ_OK;
    }
    return OMQ_FAIL(im->diag, OMQ_ERR_MALFORMED,
                    "use NAME to test equality, or NAME_min and NAME_max to bound a number",
                    "%s: the heading '%s' names no column of %s", im->from->filters_name, heading,
                    im->from->events_name);
}

static enum omq_err narrow(const struct importer *im, struct role role, size_t row, size_t column) {
    const struct omq_csv *csv = im->from->filters;
    size_t a = role.attribute;
    const struct scale *scale = &im->scales[a];
    struct omq_box *box = &im->data->filters[row - 1];
    double last = (double)im->data->domain.last[a], cell = 0;
    if (scale->names)
        cell = (double)code_of(scale, omq_csv_cell(csv, row, column));
    else if (read_number(csv, row, column, &cell))
        cell = (cell - scale->min) / scale->step;
    else
        return OMQ_FAIL(im->diag, OMQ_ERR_MALFORMED, "correct the cell, or leave it empty",
                        "%s, line %zu: %s is '%s', not a number", im->from->filters_name,
                        omq_csv_line(csv, row), omq_csv_cell(csv, 0, column),
                        omq_csv_cell(csv, row, column));
    double low = (double)box->low[a], high = box->tests[a] ? (double)box->high[a] : last;
    low = role.low ? fmax(low, ceil(cell - SLACK)) : low;
    high = role.high ? fmin(high, floor(cell + SLACK)) : high;
    box->tests[a] = true;
    box->low[a] = (uint64_t)(low <= high ? low : last);
    box->high[a] = (uint64_t)(low <= high ? high : last);
    return OMQ_OK;
}

static enum omq_err read_filters(struct importer *im) {
    const struct omq_csv *csv = im->from->filters;
    struct omq_dataset *data = im->data;
    enum omq_err err =
        check_shape(csv, im->from->filters_name, 1, OMQ_WORKLOAD_MAX_FILTERS, im->diag);
    if (err != OMQ_OK)
        return err;
    data->filter_count = omq_csv_rows(csv) - 1;
    data->filters = omq_alloc(data->filter_count, sizeof *data->filters);
    for (size_t column = 0; err == OMQ_OK && column < omq_csv_width(csv, 0); column++) {
        struct role role = {0};
        err = find_role(im, omq_csv_cell(csv, 0, column), &role);
        for (size_t row = 1; err == OMQ_OK && row <= data->filter_count; row++)
            if (*omq_csv_cell(csv, row, column))
                err = narrow(im, role, row, column);
    }
    return err;
}

static void draw_events(struct omq_dataset *data, size_t max, struct omq_rng rng) {
    data->event_count = OMQ_MIN(data->sample_count / 2, max);
    data->events = omq_alloc(data->event_count, sizeof *data->events);
    for (size_t i = 0; i < data->event_count; i++) {
        struct omq_plain_event *drawn = &data->sample[omq_rng_below(rng, data->sample_count)];
        data->events[i] = *drawn;
        *drawn = data->sample[--data->sample_count];
    }
}

enum omq_err omq_dataset_import(struct omq_dataset *data, const struct omq_import *from,
                                struct omq_rng rng, struct omq_diag *diag) {
    struct importer im = {from, data, .diag = diag};
    enum omq_err err = read_events(&im);
    if (err == OMQ_OK && from->filters)
        err = read_filters(&im);
    if (err == OMQ_OK)
        draw_events(data, from->max_events, rng);
    for (size_t a = 0; a < OMQ_DOMAIN_MAX; a++)
        free(im.scales[a].names);
    return err;
}
