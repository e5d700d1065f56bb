#include "lab/report/plot.h"

#include <math.h>

#define WIDTH 760
#define HEIGHT 400
#define LEFT 78.0
#define RIGHT 570.0
#define TOP 48.0
#define BOTTOM 344.0
#define LEGEND_CHARS 22

/* Okabe and Ito's colours, which colour-blind readers can tell apart. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#333333"};
static const char *const dashes[] = {"none", "7 3", "2 3"};

/* Bounds and step are logarithms on a logarithmic axis. */
struct axis {
    bool log;
    double low, high, step;
    double from, to; /* pixels */
};

void omq_markup_put_text(struct omq_buf *out, const char *text) {
    for (; *text; text++) {
        if (strchr("<>&\"'", *text))
            omq_buf_printf(out, "&#%d;", *text);
        else if ((uint8_t)*text < ' ' && *text != '\n')
            omq_buf_u8(out, ' ');
        else
            omq_buf_u8(out, (uint8_t)*text);
    }
}

void omq_plot_add(struct omq_plot *plot, const char *name, struct omq_point point) {
    size_t s = 0;
    while (s < plot->series_count && strcmp(plot->series[s].name, name) != 0)
        s++;
    if (s == plot->series_count) {
        plot->series = omq_realloc(plot->series, ++plot->series_count, sizeof *plot->series);
        plot->series[s] = (struct omq_series){.name = omq_strdup(name)};
    }
    struct omq_series *series = &plot->series[s];
    series->points = omq_realloc(series->points, series->len + 1, sizeof point);
    series->points[series->len++] = point;
}

void omq_plot_free(struct omq_plot *plot) {
    for (size_t s = 0; s < plot->series_count; s++) {
        free(plot->series[s].name);
        free(plot->series[s].points);
    }
    free(plot->series);
    plot->series = NULL;
    plot->series_count = 0;
}

static bool can_show(const struct axis *axis, double value) {
    return isfinite(value) && (!axis->log || value > 0);
}

static void include(struct axis *axis, double value) {
    if (!can_show(axis, value))
        return;
    axis->low = fmin(axis->low, axis->log ? log10(value) : value);
    axis->high = fmax(axis->high, axis->log ? log10(value) : value);
}

/* Widens the axis to round numbers. A linear one always shows zero. */
static void settle(struct axis *axis) {
    if (!axis->log || axis->low > axis->high)
        include(axis, axis->log ? 1 : 0);
    double span = axis->high > axis->low ? axis->high - axis->low : 1;
    double unit = pow(10, floor(log10(span / 6)));
    double rough = span / 6 / unit;
    axis->step = unit * (rough <= 1 ? 1 : rough <= 2 ? 2 : rough <= 5 ? 5 : 10);
    if (axis->log)
        axis->step = ceil(axis->step);
    axis->low = floor(axis->low / axis->step + 1e-9) * axis->step;
    axis->high = fmax(ceil(axis->high / axis->step - 1e-9) * axis->step, axis->low + axis->step);
}

static double pixel(const struct axis *axis, double value) {
    if (axis->log)
        value = value > 0 ? log10(value) : axis->low;
    return axis->from + (axis->to - axis->from) * (value - axis->low) / (axis->high - axis->low);
}

static void put_label(struct omq_buf *out, double x, double y, const char *attributes,
                      const char *text) {
    omq_buf_printf(out, "<text x=\"%.1f\" y=\"%.1f\" %s>", x, y, attributes);
    omq_markup_put_text(out, text ? text : "");
    omq_buf_printf(out, "</text>\n");
}

static void put_line(struct omq_buf *out, double x1, double y1, double x2, double y2,
                     const char *attributes) {
    omq_buf_printf(out, "<path d=\"M%.1f %.1fL%.1f %.1f\" %s/>\n", x1, y1, x2, y2, attributes);
}

static void put_ticks(struct omq_buf *out, const struct axis *axis, bool upright) {
    long count = lround((axis->high - axis->low) / axis->step);
    for (long i = 0; i <= count; i++) {
        double place = (round(axis->low / axis->step) + (double)i) * axis->step;
        double value = axis->log ? pow(10, place) : place;
        double at = pixel(axis, value);
        char *text = omq_format("%g", value + 0.0);
        if (upright) {
            put_line(out, LEFT, at, RIGHT, at, "stroke=\"#e2e2e2\"");
            put_label(out, LEFT - 8, at + 4, "text-anchor=\"end\"", text);
        } else {
            put_line(out, at, TOP, at, BOTTOM, "stroke=\"#e2e2e2\"");
            put_label(out, at, BOTTOM + 18, "text-anchor=\"middle\"", text);
        }
        free(text);
    }
}

static void put_series(struct omq_buf *out, const struct omq_plot *plot, size_t s,
                       const struct axis *x, const struct axis *y) {
    const struct omq_series *series = &plot->series[s];
    const char *colour = colours[s % OMQ_COUNT(colours)];
    char *pen = omq_format("fill=\"none\" stroke-width=\"2\" stroke-dasharray=\"%s\"",
                           dashes[s % OMQ_COUNT(dashes)]);
    struct omq_buf path = {0};
    omq_buf_printf(out, "<g class=\"series\" stroke=\"%s\" fill=\"%s\">\n", colour, colour);
    for (const struct omq_point *p = series->points; p < series->points + series->len; p++) {
        if (!can_show(x, p->x) || !can_show(y, p->y))
            continue;
        double px = pixel(x, p->x), py = pixel(y, p->y);
        omq_buf_printf(&path, "%c%.1f %.1f", path.len ? 'L' : 'M', px, py);
        if (p->low < p->high && isfinite(p->low) && isfinite(p->high))
            put_line(out, px, pixel(y, p->low), px, pixel(y, p->high), "opacity=\"0.6\"");
        omq_buf_printf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"%d\"><title>", px, py,
                       plot->scatter ? 4 : 2);
        omq_markup_put_text(out, series->name);
        omq_buf_printf(out, ": %.4g, %.4g</title></circle>\n", p->x, p->y);
    }
    double row = TOP + 8 + (double)s * fmin(20, (BOTTOM - TOP) / (double)plot->series_count);
    if (!plot->scatter) {
        omq_buf_printf(out, "<path d=\"%s\" %s/>\n", omq_buf_text(&path), pen);
        put_line(out, RIGHT + 18, row, RIGHT + 38, row, pen);
    }
    omq_buf_printf(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3\"/></g>\n", RIGHT + 28, row);
    put_label(out, RIGHT + 44, row + 4,
              strlen(series->name) > LEGEND_CHARS
                  ? "textLength=\"142\" lengthAdjust=\"spacingAndGlyphs\""
                  : "font-size=\"12\"",
              series->name);
    omq_buf_free(&path);
    free(pen);
}

void omq_plot_write(const struct omq_plot *plot, struct omq_buf *out) {
    struct axis x = {plot->log_x, INFINITY, -INFINITY, .from = LEFT, .to = RIGHT};
    struct axis y = {plot->log_y, INFINITY, -INFINITY, .from = BOTTOM, .to = TOP};
    for (size_t s = 0; s < plot->series_count; s++) {
        for (size_t i = 0; i < plot->series[s].len; i++) {
            const struct omq_point *p = &plot->series[s].points[i];
            if (!can_show(&x, p->x) || !can_show(&y, p->y))
                continue;
            include(&x, p->x);
            include(&y, p->y);
            if (p->low < p->high) {
                include(&y, p->low);
                include(&y, p->high);
            }
        }
    }
    settle(&x);
    settle(&y);
    omq_buf_printf(out,
                   "<svg xmlns=\"http://www.w3.org/2000/svg\" viewBox=\"0 0 %d %d\" role=\"img\" "
                   "font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n<title>",
                   WIDTH, HEIGHT);
    omq_markup_put_text(out, plot->title);
    omq_buf_printf(out, "</title>\n<rect width=\"%d\" height=\"%d\" fill=\"#fff\"/>\n", WIDTH,
                   HEIGHT);
    put_label(out, LEFT, 26, "font-size=\"15\" font-weight=\"bold\"", plot->title);
    put_ticks(out, &x, false);
    put_ticks(out, &y, true);
    put_label(out, (LEFT + RIGHT) / 2, BOTTOM + 42, "text-anchor=\"middle\"", plot->x_label);
    put_label(out, -(TOP + BOTTOM) / 2, 17, "text-anchor=\"middle\" transform=\"rotate(-90)\"",
              plot->y_label);
    for (size_t s = 0; s < plot->series_count; s++)
        put_series(out, plot, s, &x, &y);
    omq_buf_printf(out, "</svg>\n");
}
