/* Reads a researcher's own publish times. */
#include <ctype.h>
#include <math.h>
#include <strings.h>

#include "base/text.h"
#include "crypto/table.h"
#include "lab/report/csv.h"
#include "lab/sim/moment.h"
#include "lab/sim/workload.h"

#define DAY 86400.0
#define MAX_TITLE_ROWS 20
#define MAX_SPAN (10 * 365 * DAY)
#define MILLISECONDS_FROM 1e11 /* as seconds since 1970, that would be the year 5138 */

/* The first four are also the order of a file with no headings. */
enum column { TIME, GATEWAY, TOPIC, SIZE, DATE, COLUMNS };

static const char *const headings[COLUMNS][9] = {
    [TIME] = {"time", "timestamp", "datetime", "seconds", "when", "at", "ts", "days"},
    [GATEWAY] = {"gateway", "publisher", "sender", "user", "client", "from"},
    [TOPIC] = {"topic", "channel", "to"},
    [SIZE] = {"size", "bytes", "length"},
    [DATE] = {"date", "day"},
};

struct name {
    size_t index;
    UT_hash_handle hh;
    char text[];
};

struct sheet {
    const struct omq_csv *csv;
    const char *name;
    size_t first, count; /* of the rows with data */
    size_t columns[COLUMNS];
    struct name *names[COLUMNS];
    struct omq_diag *diag;
};

/* "Publish time (s)" has the word "time". */
static bool has_word(const char *heading, const char *word) {
    size_t len = strlen(word);
    for (const char *at = heading; (at = strcasestr(at, word)); at++)
        if ((at == heading || !isalpha((unsigned char)at[-1])) && !isalpha((unsigned char)at[len]))
            return true;
    return false;
}

static size_t find_column(const struct omq_csv *csv, size_t row, const char *const *words) {
    for (; *words; words++)
        for (size_t c = 0; c < omq_csv_width(csv, row); c++)
            if (has_word(omq_csv_cell(csv, row, c), *words))
                return c;
    return OMQ_CSV_NO_COLUMN;
}

static bool times_are_in(const struct sheet *s, const char *unit) {
    return s->first > 0 && has_word(omq_csv_cell(s->csv, s->first - 1, s->columns[TIME]), unit);
}

static bool read_time(const struct sheet *s, size_t row, enum omq_date_order order, double *out) {
    const char *text = omq_csv_cell(s->csv, row, s->columns[TIME]);
    const char *date = omq_csv_cell(s->csv, row, s->columns[DATE]);
    double day = 0;
    omq_time duration;
    if (omq_moment_parse(text, order, out)) {
        if (*date && !omq_moment_parse(date, order, &day))
            return false;
        *out += *out < DAY ? day : 0;
    } else if (omq_csv_number(s->csv, row, s->columns[TIME], out)) {
        if (times_are_in(s, "days"))
            *out *= DAY;
        else if (*out >= MILLISECONDS_FROM || times_are_in(s, "ms"))
            *out /= 1000;
    } else if (omq_text_to_duration(text, &duration)) {
        *out = (double)duration / (double)OMQ_SECOND;
    } else {
        return false;
    }
    return true;
}

static bool starts_with_time(const struct sheet *s) {
    double ignored;
    return read_time(s, s->first, OMQ_DAY_FIRST, &ignored) ||
           read_time(s, s->first, OMQ_MONTH_FIRST, &ignored);
}

static void take_headings(struct sheet *s, size_t row) {
    s->first = row + 1;
    for (size_t c = 0; c < COLUMNS; c++)
        s->columns[c] = find_column(s->csv, row, headings[c]);
    if (s->columns[TIME] == OMQ_CSV_NO_COLUMN)
        s->columns[TIME] = s->columns[DATE];
}

/* The headings are the first row that names a time and stands above one: titles may come before. */
static enum omq_err find_columns(struct sheet *s) {
    for (size_t c = 0; c < COLUMNS; c++)
        s->columns[c] = c < DATE && c < omq_csv_width(s->csv, 0) ? c : OMQ_CSV_NO_COLUMN;
    for (size_t row = 0; row <= MAX_TITLE_ROWS && !starts_with_time(s); row++)
        take_headings(s, row < MAX_TITLE_ROWS ? row : 0);
    if (omq_csv_rows(s->csv) < s->first + 2)
        return OMQ_FAIL(s->diag, OMQ_ERR_MALFORMED, "give one row for each event",
                        "%s has fewer than two events", s->name);
    if (s->columns[TIME] == OMQ_CSV_NO_COLUMN)
        return OMQ_FAIL(s->diag, OMQ_ERR_MALFORMED,
                        "head its columns time, and if you like gateway, topic and size",
                        "%s has no column of times", s->name);
    s->count = omq_csv_rows(s->csv) - s->first;
    return OMQ_OK;
}

/* Fills `times` with seconds from the earliest, and returns how many rows it could read. */
static size_t read_times(const struct sheet *s, enum omq_date_order order, double *times) {
    double earliest = INFINITY;
    for (size_t i = 0; i < s->count; i++) {
        if (!read_time(s, s->first + i, order, &times[i]))
            return i;
        earliest = fmin(earliest, times[i]);
    }
    for (size_t i = 0; i < s->count; i++)
        times[i] -= earliest;
    return s->count;
}

static enum omq_err bad_cell(const struct sheet *s, size_t row, enum column column,
                             const char *hint) {
    return OMQ_FAIL(s->diag, OMQ_ERR_MALFORMED, hint, "%s, line %zu: \"%.60s\" is not a %s",
                    s->name, omq_csv_line(s->csv, row),
                    omq_csv_cell(s->csv, row, s->columns[column]), headings[column][0]);
}

/* A spreadsheet keeps a date as days since 1900, and saves it so if the cell lost its format. */
static bool may_be_days(const struct sheet *s) {
    bool fractions = false;
    for (size_t row = s->first; row < s->first + s->count; row++) {
        double value;
        if (!omq_csv_number(s->csv, row, s->columns[TIME], &value) || value < 36526 ||
            value > 55153)
            return false;
        fractions |= value != floor(value);
    }
    return fractions && !times_are_in(s, "days") && !times_are_in(s, "seconds") &&
           !times_are_in(s, "s") && !times_are_in(s, "ms");
}

static enum omq_err settle_times(const struct sheet *s, struct omq_publication *events) {
    if (may_be_days(s))
        return OMQ_FAIL(s->diag, OMQ_ERR_MALFORMED, "head the column \"seconds\" or \"days\"",
                        "the times in %s could be seconds, or a spreadsheet's days", s->name);
    double *by_day = omq_alloc(s->count, sizeof *by_day);
    double *by_month = omq_alloc(s->count, sizeof *by_month);
    size_t days = read_times(s, OMQ_DAY_FIRST, by_day);
    size_t months = read_times(s, OMQ_MONTH_FIRST, by_month);
    const double *times = days == s->count ? by_day : by_month;
    enum omq_err err = OMQ_OK;
    if (OMQ_MAX(days, months) < s->count)
        err = bad_cell(s, s->first + OMQ_MAX(days, months), TIME,
                       "write seconds, or a time such as 2025-03-04 09:30:00");
    for (size_t i = 0; err == OMQ_OK && i < s->count; i++) {
        if (days == months && fabs(by_day[i] - by_month[i]) > 1)
            err = OMQ_FAIL(s->diag, OMQ_ERR_MALFORMED, "save them as year-month-day",
                           "the dates in %s could have the day or the month first", s->name);
        else if (!(times[i] <= MAX_SPAN))
            err = OMQ_FAIL(s->diag, OMQ_ERR_LIMIT, "write all its times in the same way",
                           "%s, line %zu: this event is over ten years after the first", s->name,
                           omq_csv_line(s->csv, s->first + i));
        else
            events[i].at = (omq_time)llround(times[i] * 1000) * OMQ_MS;
    }
    free(by_day);
    free(by_month);
    return err;
}

/* Numbers the names of a column in order of first use. Letter case matters in topics alone. */
static size_t number_of(struct sheet *s, size_t row, enum column column) {
    if (s->columns[column] == OMQ_CSV_NO_COLUMN)
        return OMQ_WORKLOAD_ANY;
    const char *text = omq_csv_cell(s->csv, row, s->columns[column]);
    size_t len = strlen(text);
    struct name *fresh = omq_alloc(1, sizeof *fresh + len), *name = NULL;
    for (size_t i = 0; i < len; i++)
        fresh->text[i] = (char)(column == GATEWAY ? tolower((unsigned char)text[i]) : text[i]);
    HASH_FIND(hh, s->names[column], fresh->text, len, name);
    if (name) {
        free(fresh);
        return name->index;
    }
    fresh->index = HASH_COUNT(s->names[column]);
    HASH_ADD_KEYPTR(hh, s->names[column], fresh->text, len, fresh);
    return fresh->index;
}

static enum omq_err read_rest(struct sheet *s, size_t row, struct omq_publication *event) {
    event->gateway = number_of(s, row, GATEWAY);
    event->topic = number_of(s, row, TOPIC);
    if (OMQ_MAX(HASH_COUNT(s->names[GATEWAY]), HASH_COUNT(s->names[TOPIC])) >
        OMQ_WORKLOAD_MAX_NAMES)
        return OMQ_FAIL(s->diag, OMQ_ERR_LIMIT, "use a part of it",
                        "%s names more than %d gateways or topics", s->name,
                        OMQ_WORKLOAD_MAX_NAMES);
    const char *text = omq_csv_cell(s->csv, row, s->columns[SIZE]);
    uint64_t size = OMQ_WORKLOAD_ANY;
    double number;
    /* Bytes have no fractions, so a mark before three last digits groups thousands. */
    const char *mark = strpbrk(text, ".,");
    if (omq_csv_number(s->csv, row, s->columns[SIZE], &number) && number >= 0 && number < 1e15)
        size =
            (uint64_t)llround(number < 1000 && mark && strlen(mark) == 4 ? 1000 * number : number);
    else if (*text && !omq_text_to_size(text, &size))
        return bad_cell(s, row, SIZE, "write a number of bytes");
    event->size = size;
    return OMQ_OK;
}

static int by_time(const void *a, const void *b) {
    const struct omq_publication *x = a, *y = b;
    if (x->at != y->at)
        return x->at < y->at ? -1 : 1;
    if (x->gateway != y->gateway)
        return x->gateway < y->gateway ? -1 : 1;
    if (x->topic != y->topic)
        return x->topic < y->topic ? -1 : 1;
    return (x->size > y->size) - (x->size < y->size);
}

static enum omq_err read_events(struct sheet *s, struct omq_publication *events) {
    enum omq_err err = settle_times(s, events);
    for (size_t i = 0; err == OMQ_OK && i < s->count; i++)
        err = read_rest(s, s->first + i, &events[i]);
    if (err != OMQ_OK)
        return err;
    qsort(events, s->count, sizeof *events, by_time);
    if (events[s->count - 1].at == 0)
        return OMQ_FAIL(s->diag, OMQ_ERR_MALFORMED, "save the times with their seconds",
                        "every event in %s has the same time", s->name);
    return OMQ_OK;
}

enum omq_err omq_workload_parse(struct omq_workload *workload, struct omq_bytes text,
                                const char *name, struct omq_diag *diag) {
    struct omq_csv *csv = NULL;
    enum omq_err err = omq_csv_parse(&csv, text, name, diag);
    if (err != OMQ_OK)
        return err;
    struct sheet s = {.csv = csv, .name = name, .diag = diag};
    err = find_columns(&s);
    if (err == OMQ_OK) {
        workload->recorded = omq_alloc(s.count, sizeof *workload->recorded);
        err = read_events(&s, workload->recorded);
    }
    if (err == OMQ_OK) {
        workload->recorded_count = s.count;
        if (s.names[TOPIC])
            workload->topics = HASH_COUNT(s.names[TOPIC]);
    }
    for (size_t c = 0; c < COLUMNS; c++)
        OMQ_TABLE_FREE_ALL(s.names[c]);
    omq_csv_free(csv);
    return err;
}
