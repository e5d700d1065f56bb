/* plot.h - line and scatter plots as SVG. The same plot gives the same bytes. */
#pragma once

#include "base/buf.h"

/* An interval is drawn if `low` < `high`. A point that its axes cannot show is left out. */
struct omq_point {
    double x, y, low, high;
};

struct omq_series {
    char *name;
    struct omq_point *points;
    size_t len;
};

/* Set the first six fields in a zeroed struct. The strings are borrowed. */
struct omq_plot {
    const char *title, *x_label, *y_label;
    bool log_x, log_y;
    bool scatter; /* points are not joined */
    struct omq_series *series;
    size_t series_count;
};

/* Adds a point to the series of that name, which is made on first use. */
void omq_plot_add(struct omq_plot *plot, const char *series, struct omq_point point);
/* Appends an <svg> element, fit for a file or for a page. */
void omq_plot_write(const struct omq_plot *plot, struct omq_buf *out);
void omq_plot_free(struct omq_plot *plot);

/* Appends text so that it stays text in HTML or SVG, also inside a quoted attribute. */
void omq_markup_put_text(struct omq_buf *out, const char *text);
