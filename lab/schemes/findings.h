/* findings.h - the measures of several schemes, as rows and as a report. */
#pragma once

#include "lab/report/report.h"
#include "lab/schemes/measure.h"

struct omq_findings {
    const struct omq_dataset *data;
    size_t matched;
    size_t count;
    const struct omq_scheme *schemes[OMQ_SCHEME_COUNT];
    struct omq_measures measures[OMQ_SCHEME_COUNT];
};

/* A row for each scheme, with every figure. */
json_t *omq_findings_rows(const struct omq_findings *findings);
/* The same rows, cut to what fits a terminal. */
json_t *omq_findings_summary(json_t *rows);
struct omq_report *omq_findings_report(const struct omq_findings *findings, json_t *rows);
