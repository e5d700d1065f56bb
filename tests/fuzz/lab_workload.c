/* A researcher's CSV of publish times. */

#include "lab/sim/workload.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_workload workload = {0};
    if (omq_workload_parse(&workload, OMQ_BYTES(data, size), "input", NULL) == OMQ_OK) {
        OMQ_ASSERT(workload.recorded_count >= 2 && workload.recorded[0].at == 0);
        for (size_t i = 1; i < workload.recorded_count; i++)
            OMQ_ASSERT(workload.recorded[i - 1].at <= workload.recorded[i].at);
    }
    free(workload.recorded);
    return 0;
}
