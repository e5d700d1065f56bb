/* stats.h - means over trials, with 95% confidence intervals. */
#pragma once

#include <stddef.h>

/* A running mean and spread. A zeroed struct is empty. */
struct omq_tally {
    size_t count;
    double mean;
    double squares; /* of the distances from the mean */
};

/* NAN stands where there is too little to tell. */
struct omq_estimate {
    double value, low, high;
};

void omq_tally_add(struct omq_tally *tally, double value);
/* The sample standard deviation. */
double omq_tally_deviation(const struct omq_tally *tally);
/* The mean of independent values, with Student's interval. */
struct omq_estimate omq_tally_mean(const struct omq_tally *tally);
/* The mean of values from 0 to 1, with Wilson's interval, which stays honest at 0 and at 1. */
struct omq_estimate omq_tally_share(const struct omq_tally *tally);

/* Sorts the values, and gives their median with a distribution-free interval. */
struct omq_estimate omq_median(double *values, size_t count);
