#include "access/rights.h"
#include "tests/support/fuzz.h"
#include "tests/support/spaces.h"

/* As a stored ledger, so that mutations get past the signatures and into discovery. Whatever is
 * found must pass the check of a single right. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct omq_space space = {.guarded = true, .has_identity = true};
    struct omq_ledger ledger = {0};
    omq_buf_put(&space.credentials, data, size);
    if (omq_ledger_of(&ledger, &space, NULL) == OMQ_OK) {
        struct omq_graph *graph = omq_graph_new(&ledger, TEST_GRANT_TIME);
        const struct omq_principal *member;
        for (size_t i = 1; i < 4 && (member = omq_graph_member(graph, i)); i++) {
            struct omq_rights rights;
            struct omq_diag diag;
            if (omq_rights_find(&rights, NULL, graph, &ledger, member, &diag) == OMQ_OK)
                OMQ_ASSERT(omq_rights_check(graph, member, rights.items[0], false, NULL) == OMQ_OK);
        }
        omq_graph_free(graph);
    }
    omq_ledger_free(&ledger);
    omq_buf_free(&space.credentials);
    return 0;
}
