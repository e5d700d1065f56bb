/* A table of events, a form feed, and a table of filters. */

#include "lab/schemes/import.h"
#include "lab/sim/seeded.h"
#include "tests/support/fuzz.h"

static void check(const struct omq_dataset *data) {
    OMQ_ASSERT(data->event_count >= 2 && data->sample_count >= data->event_count);
    for (size_t a = 0; a < data->domain.count; a++) {
        uint64_t last = data->domain.last[a];
        OMQ_ASSERT(last <= OMQ_IMPORT_MAX_CELLS);
        for (size_t i = 0; i < data->event_count; i++)
            OMQ_ASSERT(data->events[i].values[a] < last);
        for (const struct omq_box *box = data->filters;
             box && box < data->filters + data->filter_count; box++)
            OMQ_ASSERT(box->low[a] <= box->high[a] && box->high[a] <= last);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const uint8_t *mark = size > 0 ? memchr(data, '\f', size) : NULL;
    size_t len = mark ? (size_t)(mark - data) : size;
    struct omq_csv *events = NULL, *filters = NULL;
    struct omq_dataset dataset = {0};
    struct omq_seeded seeded;
    if (omq_csv_parse(&events, OMQ_BYTES(data, len), "events", NULL) == OMQ_OK &&
        (!mark ||
         omq_csv_parse(&filters, OMQ_BYTES(mark + 1, size - len - 1), "filters", NULL) == OMQ_OK) &&
        omq_dataset_import(&dataset,
                           &(struct omq_import){events, filters, "events", "filters", 100},
                           omq_seeded_rng(&seeded, 1), NULL) == OMQ_OK)
        check(&dataset);
    omq_dataset_free(&dataset);
    omq_csv_free(events);
    omq_csv_free(filters);
    return 0;
}
