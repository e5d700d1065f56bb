#include "space/schema.h"
#include "tests/support/fuzz.h"

/* A file that is accepted survives the trip through an invite. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_schema *schema = NULL;
    struct omq_schema *again = NULL;
    struct omq_buf bytes = {0};
    if (omq_schema_parse(&schema, OMQ_BYTES(data, size), "input", NULL) != OMQ_OK)
        return 0;
    omq_schema_write(&bytes, schema);
    OMQ_ASSERT(omq_schema_read(&again, omq_buf_view(&bytes)) == OMQ_OK);
    OMQ_ASSERT(again->count == schema->count);
    omq_buf_free(&bytes);
    free(schema);
    free(again);
    return 0;
}
