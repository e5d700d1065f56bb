#include "mix/directory/registry.h"

#include "directory/document.h"
#include "tests/support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_registry registry = {0};
    if (omq_registry_parse(&registry, OMQ_BYTES(data, size), NULL) == OMQ_OK) {
        for (size_t i = 0; i < registry.count; i++) {
            const struct omq_registered_node *member = &registry.members[i];
            OMQ_ASSERT(omq_registry_find(&registry, member->id) == member);
            OMQ_ASSERT(omq_document_is_operator(omq_bytes_of(member->operator_name)));
        }
    }
    omq_registry_free(&registry);
    return 0;
}
