#include "lab/figures/stats.h"

#include <math.h>

#include "base/mem.h"

#define Z 1.959964 /* the 97.5th percentile of the normal distribution */

static const struct omq_estimate unknown = {NAN, NAN, NAN};

/* The same percentile of Student's distribution: a table, then Fisher's expansion. */
static double student(size_t freedom) {
    static const double few[] = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262};
    if (freedom <= OMQ_COUNT(few))
        return few[freedom - 1];
    double n = (double)freedom;
    return Z + (pow(Z, 3) + Z) / (4 * n) + (5 * pow(Z, 5) + 16 * pow(Z, 3) + 3 * Z) / (96 * n * n) +
           (3 * pow(Z, 7) + 19 * pow(Z, 5) + 17 * pow(Z, 3) - 15 * Z) / (384 * n * n * n);
}

void omq_tally_add(struct omq_tally *tally, double value) {
    double step = value - tally->mean;
    tally->count++;
    tally->mean += step / (double)tally->count;
    tally->squares += step * (value - tally->mean);
}

double omq_tally_deviation(const struct omq_tally *tally) {
    return tally->count < 2 ? NAN : sqrt(tally->squares / (double)(tally->count - 1));
}

struct omq_estimate omq_tally_mean(const struct omq_tally *tally) {
    if (tally->count < 2)
        return (struct omq_estimate){tally->count ? tally->mean : NAN, NAN, NAN};
    double half =
        student(tally->count - 1) * omq_tally_deviation(tally) / sqrt((double)tally->count);
    return (struct omq_estimate){tally->mean, tally->mean - half, tally->mean + half};
}

struct omq_estimate omq_tally_share(const struct omq_tally *tally) {
    if (tally->count == 0)
        return unknown;
    double n = (double)tally->count;
    double p = fmin(1, fmax(0, tally->mean));
    double scale = 1 + Z * Z / n;
    double centre = (p + Z * Z / (2 * n)) / scale;
    double half = Z * sqrt(p * (1 - p) / n + Z * Z / (4 * n * n)) / scale;
    return (struct omq_estimate){p, p == 0 ? 0 : centre - half, p == 1 ? 1 : centre + half};
}

static int ascending(const void *a, const void *b) {
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

struct omq_estimate omq_median(double *values, size_t count) {
    if (count == 0)
        return unknown;
    qsort(values, count, sizeof *values, ascending);
    double median = (values[(count - 1) / 2] + values[count / 2]) / 2;
    double rank = round(((double)count - Z * sqrt((double)count)) / 2);
    if (rank < 1)
        return (struct omq_estimate){median, NAN, NAN};
    return (struct omq_estimate){median, values[(size_t)rank - 1], values[count - (size_t)rank]};
}
