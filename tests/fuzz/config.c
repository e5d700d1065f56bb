#include "mixnet/matcher/matcher.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_params params = {0};
    struct omq_matcher_limits limits = {0};
    struct omq_buf text = {0};
    struct omq_diag diag;
    const struct omq_config_section sections[] = {
        {"network", omq_params_keys, &params}, {"matcher", omq_matcher_limit_keys, &limits}, {0}};
    omq_config_defaults(omq_params_keys, &params);
    if (omq_config_parse(sections, OMQ_BYTES(data, size), "fuzz", &diag) != OMQ_OK) {
        OMQ_ASSERT(diag.cause[0] && diag.hint[0]);
    } else if (omq_params_finish(&params, &diag) == OMQ_OK) {
        omq_config_write(sections, &text);
        OMQ_ASSERT(omq_config_parse(sections, omq_buf_view(&text), "again", &diag) == OMQ_OK);
    }
    omq_buf_free(&text);
    return 0;
}
