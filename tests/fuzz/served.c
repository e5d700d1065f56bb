#include "mix/relay/served.h"

#include "base/reader.h"
#include "tests/support/fuzz.h"

/* A time that is accepted is the whole file's, and adding a lease to it cannot overflow. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    omq_time time;
    if (omq_served_parse(&time, OMQ_BYTES(data, size)) == OMQ_OK)
        OMQ_ASSERT(size == 9 && data[0] == 1 && time == omq_load_u64(data + 1) &&
                   time <= INT64_MAX);
    return 0;
}
