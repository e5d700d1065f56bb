/* import.h - a dataset from a researcher's tables. docs/schemes.md has their layout. */
#pragma once

#include "lab/report/csv.h"
#include "lab/schemes/workload.h"

/* A column that would need more is rounded to a coarser power of ten. */
#define OMQ_IMPORT_MAX_CELLS 1048576

struct omq_import {
    const struct omq_csv *events, *filters; /* the second may be NULL */
    const char *events_name, *filters_name; /* for errors */
    size_t max_events;
};

/* Fills a zeroed dataset, which the caller frees whatever the result. A random half of the rows,
 * up to `max_events`, become its events, and the rest its sample. */
OMQ_MUST_USE enum omq_err omq_dataset_import(struct omq_dataset *data,
                                             const struct omq_import *from, struct omq_rng rng,
                                             struct omq_diag *diag);
