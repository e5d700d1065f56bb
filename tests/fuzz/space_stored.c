#include "space/seal.h"
#include "tests/support/fuzz.h"
#include "tests/support/spaces.h"

/* Whatever parses can be used, and is written back in a form that parses. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_space *space = NULL;
    struct omq_space *again = NULL;
    struct omq_buf out = {0};
    if (omq_space_parse(&space, OMQ_BYTES(data, size), "input", NULL) != OMQ_OK)
        return 0;
    omq_space_write(&out, space);
    OMQ_ASSERT(omq_space_parse(&again, omq_buf_view(&out), "output", NULL) == OMQ_OK);
    enum omq_err err = test_query(&out, space, "$where/price > 1 AND symbol LIKE 'abc%'/a/+");
    OMQ_ASSERT(err == OMQ_OK || err == OMQ_ERR_DENIED);
    omq_buf_free(&out);
    omq_space_free(space);
    omq_space_free(again);
    return 0;
}
